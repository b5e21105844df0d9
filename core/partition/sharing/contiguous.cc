#include "core/partition/sharing/contiguous.h"

#include <algorithm>
#include <utility>

#include "core/partition/constraints.h"
#include "core/partition/pipeline/throughput.h"

namespace shardplan::sharing {

std::optional<Plan> BestContiguousPlan(const Problem& problem, const Cancellation& cancellation) {
  std::optional<Problem> plain = WithOnePartOnEachDevice(problem);
  if (!plain) return std::nullopt;
  const auto sites = std::ssize(problem.cluster.AvailableDevices()) / std::max(1, problem.replicas);
  if (plain->parts > std::min<int64_t>(sites, plain->units.size())) plain->parts = 0;
  MemoryReplay replay(plain->graph, plain->workload);
  absl::StatusOr<Solution> solution = MaximizeThroughput(*plain, replay, cancellation);
  if (!solution.ok()) return std::nullopt;
  Plan plan = {.part_of = Table<NodeId, PartId>(problem.graph.nodes.size()),
               .placement = std::move(solution->placement)};
  for (const PartId part : plan.placement.ids()) {
    for (const NodeId node : solution->split->nodes()[part]) plan.part_of[node] = part;
  }
  return plan;
}

}  // namespace shardplan::sharing
