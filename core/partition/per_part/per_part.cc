#include "core/partition/per_part/per_part.h"

#include <algorithm>
#include <optional>
#include <set>
#include <span>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/status/status_macros.h"
#include "core/base/budget.h"
#include "core/partition/per_part/line.h"
#include "core/partition/per_part/pool.h"
#include "core/partition/per_part/search.h"
#include "core/partition/pipeline/refusals.h"
#include "core/partition/pipeline/resolution.h"
#include "core/partition/pipeline/search.h"
#include "core/partition/pipeline/throughput.h"

namespace shardplan {
namespace per_part {
namespace {

constexpr int64_t kCoarseSteps = 10'000'000;
constexpr int64_t kFineSteps = 40'000'000;
constexpr int64_t kCountingSteps = 7'500'000;
// A search with no plan yet may take this many times its budget.
constexpr int64_t kPatience = 8;
// While the gap is wide, searches that bound may also draw on a reserve.
constexpr double kWideGap = 0.04;
constexpr int64_t kReserveSteps = 750'000'000;
constexpr int kWidth = 8;
constexpr int kFewDevices = 16;  // Up to so many, a way is kept for each number taken.
constexpr double kExact = 4 * kTolerance;
// Cuts that finer ones will follow need only give a good plan to beat.
constexpr double kRough = 0.005;

class Ladder {
 public:
  Ladder(const Problem& problem, MemoryReplay& replay, const Cancellation& cancellation,
         const PerPartLimits& limits)
      : problem_(problem),
        replay_(replay),
        cancellation_(cancellation),
        limits_(limits),
        measures_(Measure(problem)),
        suppliers_(problem, measures_),
        pool_(problem, suppliers_),
        orders_(ListOrders(problem, measures_)),
        one_host_(!problem.cluster.SpansHosts(problem.cluster.AvailableDevices())),
        line_bounds_(one_host_ && orders_.size() == 1),
        width_(suppliers_.device_count() <= kFewDevices ? kFewDevices : kWidth),
        counting_(kCountingSteps, cancellation),
        pool_floor_(EvenShareFloor(problem, measures_, pool_)),
        even_floor_(pool_floor_) {
    if (suppliers_.total_memory() < measures_.least_resident_bytes * (1 - kTolerance)) {
      pool_floor_ = even_floor_ = kInfinity;
    }
  }

  absl::StatusOr<Solution> Climb() && {
    ScoreFixedPlan();
    if (!line_bounds_) SearchEvenPlans();
    SearchChain(limits_.coarse_chain, kCoarseSteps);
    if (!best_.split) {
      ABSL_RETURN_IF_ERROR(CheckEachUnitFits(problem_, replay_, cancellation_));
    }
    SearchFinerCuts();
    if (line_bounds_) SearchEvenPlans();
    best_.lower_bound = Solved() ? best_.ToBeat() : LowerBound();
    return SolutionOrRefusal(std::move(best_), problem_, measures_, suppliers_, replay_,
                             cancellation_);
  }

 private:
  // On several hosts, the pool leaves out how even replicas can keep transfers inside them. That
  // changes only times, so if it has no plan there is none.
  double LowerBound() const {
    return one_host_ || pool_floor_ == kInfinity ? pool_floor_ : std::min(pool_floor_, even_floor_);
  }
  bool Meets(double floor) const { return !best_.IsAbove(floor) || cancellation_.cancelled(); }
  bool Solved() const { return Meets(LowerBound()); }

  // If the request leaves no choice.
  void ScoreFixedPlan() {
    Plan plan;
    for (const UnitId unit : problem_.units.ids()) {
      const FixedId fixed = problem_.FixedIn(problem_.units.nodes[unit]);
      if (!fixed.valid() || problem_.fixed_parts[fixed].devices.empty()) return;
      plan.placement.Add(problem_.fixed_parts[fixed].devices);
    }
    if (!problem_.units.IsChain()) return;
    for (const UnitId unit : problem_.units.of) plan.part_of.Add(PartId(unit.value()));
    Consider(std::move(plan));
    pool_floor_ = even_floor_ = best_.ToBeat();
  }

  void SearchEvenPlans() {
    if (Solved()) return;
    std::set<size_t> pinned_counts;
    for (const FixedPart& part : problem_.fixed_parts) {
      if (!part.devices.empty()) pinned_counts.insert(part.devices.size());
    }
    if (pinned_counts.size() > 1) {
      even_floor_ = kInfinity;
      return;
    }
    std::optional<Problem> pinned;
    if (!pinned_counts.empty()) {
      pinned = problem_;
      pinned->replicas = static_cast<int>(*pinned_counts.begin());
    }
    const absl::StatusOr<Solution> even =
        MaximizeThroughput(pinned ? *pinned : problem_, replay_, cancellation_);
    if (even.ok()) {
      even_floor_ = std::max(even_floor_, even->lower_bound);
      Consider(even->ToPlan());
    } else if (absl::IsFailedPrecondition(even.status())) {
      even_floor_ = kInfinity;
    }
    // With one micro-batch in flight, what fits on several replicas fits on one.
    const bool none_fits = even_floor_ == kInfinity && !pinned && !problem_.workload.training;
    const bool all_are_even = problem_.workload.training && problem_.workload.micro_batches == 1;
    if (none_fits || all_are_even) pool_floor_ = std::max(pool_floor_, even_floor_);
  }

  void SearchChain(int cuts, int64_t steps) {
    if (Meets(pool_floor_)) return;
    cuts = std::max(cuts, 2 * problem_.parts);
    SearchAt(ChainResolution(problem_, measures_, cuts), cuts, steps,
             problem_.units.size() > cuts ? kRough : kExact);
  }

  void SearchFinerCuts() {
    const int units = problem_.units.size();
    if (units > limits_.coarse_chain) SearchChain(limits_.fine_chain, kFineSteps);
    if (Meets(pool_floor_) || (units <= limits_.fine_chain && problem_.units.IsChain())) return;
    Resolution exact;
    std::optional<int> cuts;
    if (units <= limits_.all_landmarks) {
      exact = Restriction(problem_, Landmarks(units, true));
      cuts = CountCuts(exact, limits_.all_landmarks, counting_);
    }
    const bool are_few = cuts && *cuts <= limits_.finest_chain;
    if (!are_few && units > limits_.fine_chain) SearchChain(limits_.finest_chain, kFineSteps);
    if (units <= limits_.all_landmarks && (!are_few || *cuts > 2 * units)) SearchRelaxations();
    if (cuts) SearchAt(std::move(exact), *cuts, kFineSteps, kExact);
  }

  void SearchRelaxations() {
    if (Meets(pool_floor_)) return;
    Budget counting(kCountingSteps, cancellation_);
    const int cuts = limits_.heavy_landmarks + problem_.units.size();
    const std::optional<Landmarks> heavy = HeavyLandmarks(problem_, measures_, cuts, counting);
    if (!heavy) return;
    const Landmarks heaviest = HeaviestOf(problem_, measures_, *heavy, limits_.fine_chain);
    SearchAt(Relaxation(problem_, measures_, heaviest), cuts, kFineSteps, kRough / 8);
    if (Meets(pool_floor_) || std::ranges::equal(heaviest, *heavy)) return;
    SearchAt(Relaxation(problem_, measures_, *heavy), cuts, kFineSteps, kRough / 8);
  }

  void SearchAt(Resolution resolution, int expected_cuts, int64_t steps, double precision) {
    if (Meets(pool_floor_)) return;
    const bool bounds = resolution.bounds;
    const bool is_wide = bounds && line_bounds_ && best_.ToBeat() > (1 + kWideGap) * pool_floor_;
    const int64_t own_steps = best_.split ? steps : kPatience * steps;
    Budget budget(own_steps + (is_wide && best_.split ? reserve_steps_ : 0), cancellation_);
    const absl::Cleanup draw = [&] {
      reserve_steps_ -= std::clamp<int64_t>(budget.spent() - own_steps, 0, reserve_steps_);
    };
    steps_after_first_plan_ = steps;
    const std::optional<Cuts> cuts =
        Cuts::List(problem_, measures_, std::move(resolution), expected_cuts + 2, budget);
    if (!cuts) return;
    Pricer pricer(problem_, measures_, *cuts, replay_);
    if (!cuts->resolution().relaxed) {
      Budget share(bounds && !line_bounds_ ? budget.left() * 2 / 3 : budget.left(), budget);
      if (FindPlans(pricer, precision, share)) return;
    }
    if (!bounds || Meets(pool_floor_)) return;
    const Finding finding =
        SearchBoxes({problem_, measures_, pricer, pool_, width_}, best_.ToBeat(), precision, budget,
                    [](auto) { return kInfinity; });
    pool_floor_ = std::max(pool_floor_, finding.least);
  }

  // True if that also gave all the bound that the pool could.
  bool FindPlans(Pricer& pricer, double precision, Budget& budget) {
    for (size_t index = 0; index < orders_.size() && !budget.exhausted(); ++index) {
      const Line line(problem_, suppliers_, orders_[index]);
      budget.Spend(20 * std::ssize(orders_[index]) + 500 * line.supply().slot_types.size());
      Budget share(budget.left() / std::min<int64_t>(3, std::ssize(orders_) - index), budget);
      const Finding finding =
          SearchBoxes({problem_, measures_, pricer, line, width_}, best_.ToBeat(), precision, share,
                      [&](std::span<const Way> path) { return Offer(pricer, line, path, share); });
      if (line_bounds_ && pricer.cuts().resolution().bounds && !finding.narrowed) {
        pool_floor_ = std::max(pool_floor_, finding.least);
        return true;
      }
    }
    return false;
  }

  double Offer(const Pricer& pricer, const Line& line, std::span<const Way> path, Budget& budget) {
    Plan plan = {.part_of = Table<NodeId, PartId>(problem_.graph.nodes.size()), .placement = {}};
    std::vector<NodeId> nodes;
    CutId start(0);
    int64_t most_replicas = 0;
    for (const Way& way : path) {
      const PartId part = plan.placement.Add(line.DevicesOf(way.offer, way.replicas));
      pricer.cuts().NodesBetween(std::exchange(start, way.end), way.end, nodes);
      for (const NodeId node : nodes) plan.part_of[node] = part;
      most_replicas = std::max<int64_t>(most_replicas, way.replicas);
    }
    budget.Spend(ScoringSteps(plan) + 50 * std::ssize(path) * most_replicas);
    const bool is_first = !best_.split;
    Consider(std::move(plan));
    if (is_first && best_.split) budget.LimitAll(steps_after_first_plan_);
    return best_.ToBeat();
  }

  void Consider(Plan plan) {
    if (!cancellation_.cancelled()) best_.Consider(problem_, replay_, std::move(plan));
  }

  const Problem& problem_;
  MemoryReplay& replay_;
  const Cancellation& cancellation_;
  const PerPartLimits& limits_;
  const Measures measures_;
  const Suppliers suppliers_;
  const Pool pool_;
  const std::vector<std::vector<DeviceId>> orders_;
  const bool one_host_;
  const bool line_bounds_;  // The one line offers every placement.
  const int width_;
  Budget counting_;
  int64_t steps_after_first_plan_ = 0;
  int64_t reserve_steps_ = kReserveSteps;
  double pool_floor_;  // Under the plans that the pool offers.
  double even_floor_;  // Under those with even replicas.
  Solution best_;
};

}  // namespace
}  // namespace per_part

absl::StatusOr<Solution> ReplicatePerPart(const Problem& problem, MemoryReplay& replay,
                                          const Cancellation& cancellation,
                                          const PerPartLimits& limits) {
  ABSL_RETURN_IF_ERROR(CheckEachUnitHasADevice(problem));
  return per_part::Ladder(problem, replay, cancellation, limits).Climb();
}

}  // namespace shardplan
