#include "core/partition/pipeline/race.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "core/base/limits.h"
#include "core/partition/pipeline/cuts.h"

namespace shardplan {
namespace {

// A search with no plan yet may take this many times its budget.
constexpr int64_t kPatience = 20;
constexpr int64_t kMaxScoutSteps = 28'000'000;
constexpr int kFewCandidates = 4;

}  // namespace

Race::Race(const Problem& problem, const Measures& measures, const Suppliers& suppliers,
           MemoryReplay& replay, const Cancellation& cancellation)
    : problem_(problem),
      measures_(measures),
      suppliers_(suppliers),
      replay_(replay),
      cancellation_(cancellation),
      has_one_plan_(
          problem.units.size() == problem.fixed_parts.size() &&
          std::ranges::none_of(problem.fixed_parts,
                               [](const FixedPart& part) { return part.devices.empty(); })),
      candidates_(ListCandidates(problem, measures, suppliers)) {}

void Race::SearchAt(Resolution resolution, int expected_cuts, int64_t steps) {
  if (Solved()) return;
  // In training, what is left of a narrow gap is far below the cost model's own error.
  if (problem_.workload.training && HasNarrowGap()) steps /= 4;
  // The bound is only as high as the lowest candidate's, so each needs its turn.
  if (resolution.bounds && OpenCount() > kFewCandidates) steps *= 2;
  Budget budget(best_.split ? steps : kPatience * steps, cancellation_);
  steps_after_first_plan_ = steps;
  const std::optional<Cuts> cuts =
      Cuts::List(problem_, measures_, std::move(resolution), expected_cuts + 2, budget,
                 candidates_.size() == 1 ? candidates_[0].floors.ranges : WorkRanges());
  if (!cuts) return;
  Pricer pricer(problem_, measures_, *cuts, replay_);
  const bool relaxed = cuts->resolution().relaxed;
  for (Candidate& each : candidates_) {
    each.outlook = each.floors;
    each.scouted = each.searched = each.bounded = false;
  }
  const bool bounds_apart =
      cuts->resolution().bounds && !suppliers_.RealBounds(candidates_.back().replicas);
  if (!relaxed || !bounds_apart) {
    Budget share(bounds_apart ? budget.left() * 2 / 3 : budget.left(), budget);
    FindPlans(pricer, share);
  }
  if (cuts->resolution().bounds) RaiseBound(pricer, budget);
}

bool Race::Solved() const {
  return cancellation_.cancelled() || (best_.split && has_one_plan_) || OpenCount() == 0;
}

double Race::LowerBound() const {
  double bound = kInfinity;
  for (const Candidate& each : candidates_) bound = std::min(bound, each.floors.objective);
  return bound;
}

int Race::OpenCount() const {
  return static_cast<int>(std::ranges::count_if(
      candidates_, [&](const Candidate& each) { return IsOpen(each.floors); }));
}

void Race::FindPlans(Pricer& pricer, Budget& budget) {
  while (!budget.exhausted()) {
    budget.Spend(10 * std::ssize(candidates_));
    Candidate& next = *std::ranges::min_element(candidates_, {}, [](const Candidate& each) {
      return each.searched ? kInfinity : std::max(each.outlook.objective, each.floors.objective);
    });
    if (next.searched || !IsOpen(next.outlook) || !IsOpen(next.floors)) return;
    const bool alone = OpenCount() == 1;
    if (!alone && Scout(next, pricer, budget)) continue;
    next.searched = true;
    Budget share(alone ? budget.left() : budget.left() / 3, budget);
    const std::vector<int> layouts = suppliers_.ReplicasPerHost(next.replicas);
    auto turns = std::ssize(layouts);
    for (const int replicas_per_host : layouts) {
      if (!IsOpen(next.floors) || share.exhausted()) break;
      const int64_t types = problem_.cluster.types.size();
      share.Spend(100 * int64_t{suppliers_.device_count()} + 20 * types * types);
      Budget turn(share.left() / turns--, share);
      Search(next, suppliers_.Real(next.replicas, replicas_per_host), pricer, turn);
    }
    next.bounded = suppliers_.RealBounds(next.replicas);
  }
}

void Race::RaiseBound(Pricer& pricer, Budget& budget) {
  while (!budget.exhausted() && !Solved()) {
    budget.Spend(10 * std::ssize(candidates_));
    Candidate& lowest = *std::ranges::min_element(
        candidates_, {}, [](const Candidate& each) { return each.floors.objective; });
    if (lowest.bounded) return;
    const bool alone = OpenCount() == 1;
    if (!alone && Scout(lowest, pricer, budget)) continue;
    lowest.bounded = true;
    Budget share(alone ? budget.left() : budget.left() / 3, budget);
    Search(lowest, suppliers_.Optimistic(lowest.replicas), pricer, share);
  }
}

bool Race::Scout(Candidate& candidate, Pricer& pricer, Budget& budget) {
  if (std::exchange(candidate.scouted, true)) return false;
  Budget share(std::min(budget.left() / 4, kMaxScoutSteps), budget);
  budget.Spend(300 * int64_t{problem_.cluster.types.size()});
  const Supply supply = suppliers_.Optimistic(candidate.replicas);
  ScoutPipelines(TaskFor(candidate, supply, pricer), candidate.floors, candidate.outlook, share);
  ShareSlowest(problem_, candidate, &Candidate::floors, candidates_);
  ShareSlowest(problem_, candidate, &Candidate::outlook, candidates_);
  return true;
}

void Race::Search(Candidate& candidate, const Supply& supply, Pricer& pricer, Budget& budget) {
  SearchPipelines(TaskFor(candidate, supply, pricer), candidate.floors, budget, [&](Plan plan) {
    Consider(std::move(plan), budget);
    return best_.ToBeat();
  });
  ShareSlowest(problem_, candidate, &Candidate::floors, candidates_);
}

SearchTask Race::TaskFor(const Candidate& candidate, const Supply& supply, Pricer& pricer) const {
  return {.problem = problem_,
          .measures = measures_,
          .pricer = pricer,
          .supply = supply,
          .to_beat = best_.ToBeat(),
          .slowest_hint = SlowestHint(supply.replicas),
          .slowest_outlook = candidate.outlook.slowest};
}

double Race::SlowestHint(int replicas) const {
  if (!best_.split || std::ssize(best_.placement[PartId(0)]) != replicas) return kInfinity;
  return best_.score.bottleneck_seconds * replicas;
}

void Race::Consider(Plan plan, Budget& budget) {
  budget.Spend(ScoringSteps(plan) +
               100 * int64_t{plan.placement.size()} * std::ssize(plan.placement[PartId(0)]));
  const bool is_first = !best_.split;
  best_.Consider(problem_, replay_, std::move(plan));
  if (is_first && best_.split) budget.LimitAll(steps_after_first_plan_);
}

}  // namespace shardplan
