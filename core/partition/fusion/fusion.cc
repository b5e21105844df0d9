#include "core/partition/fusion/fusion.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "absl/status/status_macros.h"
#include "core/base/budget.h"
#include "core/base/limits.h"
#include "core/partition/fusion/clusters.h"
#include "core/partition/fusion/floors.h"
#include "core/partition/fusion/netlist.h"
#include "core/partition/fusion/pieces.h"
#include "core/partition/fusion/regions.h"

namespace shardplan {
namespace fusion {
namespace {

constexpr int64_t kRetrySteps = 20'000'000;
constexpr size_t kPinsBack = 3;

class Search {
 public:
  Search(const Netlist& netlist, const Cancellation& cancellation)
      : netlist_(netlist), cancellation_(cancellation) {}

  void Run() {
    Try(nullptr);
    if (cancellation_.cancelled()) return;
    least_cuts_ = LeastCuts(netlist_, best_, cancellation_);
    bound_ = netlist_.CutBytes(least_cuts_);
    if (!Solved()) bound_ = std::max(bound_, LeastBytesBySize(netlist_, cancellation_));
    if (!Solved() && netlist_.max_nodes < kUnlimited) TryPieces();
    for (const auto count : {BarriersAfter, BarriersBefore}) {
      if (Solved()) return;
      const Labels hint = count(netlist_, cancellation_);
      Try(&hint);
    }
    if (!Solved()) Use(SolveRegions(netlist_, least_cuts_, best_, cancellation_));
    if (!Solved()) Use(SolveWhole(netlist_, least_cuts_, best_, cancellation_));
    RetryCutNets();
  }

  const Labels& best() const { return best_; }
  bool Solved() const { return best_bytes_ <= bound_ || cancellation_.cancelled(); }
  double bound() const { return bound_; }

 private:
  void MergeAlong(NetId net, Clusters& clusters) const {
    const auto pins = netlist_.pins[net];
    for (size_t index = 1; index < pins.size() && !cancellation_.cancelled(); ++index) {
      clusters.Merge(pins[0], pins[index]);
      for (size_t back = 1; back <= std::min(index - 1, kPinsBack); ++back) {
        clusters.Merge(pins[index - back], pins[index]);
      }
    }
  }

  void MergeWithin(const Labels& hint, Clusters& clusters) const {
    Table<UnitId, std::pair<NetId, UnitId>> last_pins(hint.size());
    for (const NetId net : netlist_.pins.ids()) {
      for (const UnitId pin : netlist_.pins[net]) {
        if (cancellation_.cancelled()) return;
        const auto [last_net, last_pin] = std::exchange(last_pins[hint[pin]], {net, pin});
        if (last_net == net) clusters.Merge(last_pin, pin);
      }
    }
  }

  // Merges along `first`, then within the hint, then anywhere. Returns the steps taken.
  int64_t Try(const Labels* hint, NetId first = {}) {
    Clusters clusters(netlist_, cancellation_);
    if (first.valid()) MergeAlong(first, clusters);
    if (hint != nullptr) MergeWithin(*hint, clusters);
    for (const NetId net : netlist_.pins.ids()) MergeAlong(net, clusters);
    if (cancellation_.cancelled()) return 0;
    Labels plan = clusters.Numbered();
    Table<NetId, int32_t> cuts = netlist_.Cuts(plan, cancellation_);
    if (const double bytes = netlist_.CutBytes(cuts); bytes < best_bytes_) {
      best_bytes_ = bytes;
      best_ = std::move(plan);
      best_cuts_ = std::move(cuts);
    }
    return 20 * netlist_.size() + 8 * clusters.steps();
  }

  void TryPieces() {
    Netlist unlimited = netlist_;
    unlimited.max_nodes = kUnlimited;
    Search search(unlimited, cancellation_);
    search.Try(nullptr);
    if (cancellation_.cancelled()) return;
    const Labels hint = SplitIntoPieces(netlist_, search.best_, cancellation_);
    Try(&hint);
  }

  void Use(const RegionFindings& findings) {
    bound_ = std::max(bound_, netlist_.CutBytes(least_cuts_) + findings.least_bytes);
    if (findings.changed && !Solved()) Try(&findings.hint);
  }

  // Lets each net that the best plan need not cut go first in turn.
  void RetryCutNets() {
    Budget budget(kRetrySteps, cancellation_);
    for (double before = kInfinity; best_bytes_ < before;) {
      before = best_bytes_;
      for (const NetId net : least_cuts_.ids()) {
        if (Solved() || budget.left() < 100 * netlist_.size()) return;
        if (best_cuts_[net] > least_cuts_[net]) budget.Spend(Try(&best_, net));
      }
    }
  }

  const Netlist& netlist_;
  const Cancellation& cancellation_;
  Labels best_;
  Table<NetId, int32_t> best_cuts_;
  double best_bytes_ = kInfinity;
  Table<NetId, int32_t> least_cuts_;
  double bound_ = 0;
};

}  // namespace
}  // namespace fusion

absl::StatusOr<Solution> Fuse(const Problem& problem, const v1::Fusion& goal, MemoryReplay& replay,
                              std::vector<std::string>& assumptions,
                              const Cancellation& cancellation) {
  ABSL_ASSIGN_OR_RETURN(const fusion::Netlist netlist,
                        fusion::ListNets(problem, goal, assumptions, cancellation));
  fusion::Search search(netlist, cancellation);
  search.Run();
  if (cancellation.cancelled()) return absl::CancelledError();

  Table<NodeId, PartId> part_of;
  for (const UnitId unit : problem.units.of) part_of.Add(PartId(search.best()[unit].value()));
  Solution solution;
  solution.split =
      std::make_unique<Split>(problem, part_of, std::ranges::max(part_of).value() + 1, replay);
  if (!solution.split->valid()) return absl::InternalError("the clusters found form a cycle");
  solution.score.objective = solution.split->cut_bytes();
  solution.lower_bound = search.Solved() ? solution.score.objective
                                         : std::min(search.bound(), solution.score.objective);
  return solution;
}

}  // namespace shardplan
