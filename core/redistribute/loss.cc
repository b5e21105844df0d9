#include "core/redistribute/loss.h"

#include <algorithm>
#include <vector>

#include "absl/status/status_macros.h"
#include "core/redistribute/exchange/blocks.h"

namespace shardplan::redistribute {

absl::StatusOr<std::optional<Loss>> FindLoss(const Placement& placement, const Network& network,
                                             const Cancellation& cancellation) {
  const AxisSet partial = SetOf(placement.layout.terms) | placement.layout.pending;
  Tiling tiling = TilingOf(placement.shape, placement.layout, placement.mesh);
  tiling.push_back(CutOfTerms(ListOf(partial), placement.mesh));
  ABSL_ASSIGN_OR_RETURN(const Blocks blocks,
                        BlocksOf(tiling, placement.mesh.ranks, cancellation, &network));
  std::optional<Loss> loss;
  int last_region = -1;
  for (const BlockId block : blocks.holders.ids()) {
    const int region = block.value() / placement.mesh.SizeOf(partial);
    if (!blocks.holders[block].empty() || std::exchange(last_region, region) == region) continue;
    if (loss) {
      ++loss->other_regions;
    } else {
      loss = {.region = blocks.BoxOf(block), .of_term = partial != 0};
      loss->region.pop_back();
    }
  }
  return loss;
}

std::optional<Placement> OnSurvivors(const Placement& placement, const Network& network) {
  const Mesh& mesh = placement.mesh;
  const AxisSet used = placement.layout.Used();
  std::vector<Coordinate> first_replica;
  for (const int axis : ListOf(mesh.all() & ~used)) first_replica.push_back({axis, 0});
  Placement survivors = Pinned(placement.shape, mesh, placement.layout, first_replica);
  std::vector<Rank>& ranks = survivors.mesh.ranks;
  const std::vector<int32_t> places = mesh.IndicesOver(ListOf(used));
  for (size_t position = 0; position < places.size(); ++position) {
    Rank& chosen = ranks[places[position]];
    if (network.members[chosen].lost) chosen = mesh.ranks[position];
  }
  const Tiling tiling = TilingOf(survivors.shape, survivors.layout, survivors.mesh);
  for (int position = 0; position < std::ssize(ranks); ++position) {
    if (network.members[ranks[position]].lost && VolumeAt(tiling, position) > 0)
      return std::nullopt;
  }
  return survivors;
}

}  // namespace shardplan::redistribute
