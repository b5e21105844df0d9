#include "core/partition/pipeline/search.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "core/partition/pipeline/device_states.h"
#include "core/partition/pipeline/sweep.h"

namespace shardplan {
namespace {

constexpr int kMaxSlotChoices = 12;
constexpr int kManyCuts = 1024;

// In training, the floor under the slowest part need not be exact where sweeps are dear.
constexpr double kFloorPrecision = 0.002;
constexpr double kScoutPrecision = 0.01;
constexpr int64_t kCheapSweepSteps = 500'000;

// One series of sweeps. When `proving`, no way is ever dropped, so each result is a bound.
class Search {
 public:
  Search(const SearchTask& task, bool proving, Budget& budget)
      : task_(task),
        proving_(proving),
        objective_(task.problem.workload, task.supply.replicas),
        budget_(budget),
        states_(task.supply, NeedsExactParts(task.problem, task.pricer.cuts().resolution()),
                proving ? kUnlimited : kMaxSlotChoices, budget),
        to_beat_(task.to_beat) {
    task.pricer.Use(task.supply, budget, task.extra_memory);
  }

  // Returns what holds for this search's own cuts and supply.
  Floors Run(const Floors& floors, PlanSink offer) {
    floors_ = floors;
    low_ = proving_ ? floors.slowest : std::max(floors.slowest, task_.slowest_outlook);
    if (FindFirst()) {
      Bracket(/*roughly=*/false);
      if (path_) Offer(offer);
      if (task_.problem.workload.training) {
        Minimize(offer);
      } else {
        to_beat_ = std::min(to_beat_, objective_(0, path_->slowest_seconds, 0));
      }
    }
    return Completed(floors_);
  }

  // Returns what holds, and what seems to.
  std::pair<Floors, Floors> Scout(const Floors& floors, const Floors& outlook) {
    floors_ = floors;
    low_ = outlook.slowest;
    if (task_.pricer.cuts().resolution().relaxed && !task_.supply.proposes &&
        UsefulLimit() < kInfinity) {
      // The bound is the least over many candidates, so each gets few sweeps: often just one.
      for (const double share : {0.95, 0.9, 0.8, 0.65}) {
        if (share * UsefulLimit() <= low_ || !Probe(share * UsefulLimit())) break;
      }
    } else if (FindFirst()) {
      Bracket(/*roughly=*/true);
    }
    Floors seen = outlook;
    seen.slowest = low_;
    return {Completed(floors_), Completed(seen)};
  }

  std::optional<Plan> FindAny() {
    if (!Probe(kInfinity)) return std::nullopt;
    return ToPlan(*path_);
  }

  double best() const { return to_beat_; }

 private:
  Floors Completed(Floors floors) const {
    floors.objective = std::max(floors.objective, std::min(to_beat_, floors.Combined(objective_)));
    return floors;
  }

  SweepResult RunSweep(SweepGoal goal) {
    goal.may_guess = !proving_;
    // With an exact number of parts, no way beats one that has another number so far.
    if (states_.exact_parts() && !goal.minimize) {
      goal.width = std::min<int64_t>(kUnlimited, int64_t{goal.width} * task_.supply.max_parts);
    }
    const int64_t before = budget_.spent();
    SweepResult result =
        Sweep(goal, task_.problem.workload, task_.measures, task_.pricer, states_, budget_);
    last_sweep_steps_ = budget_.spent() - before;
    return result;
  }

  bool IsDear() const { return last_sweep_steps_ > kCheapSweepSteps; }

  bool Proves(const SweepResult& result) const {
    return result.finished && !result.guessed && (proving_ || !result.narrowed) &&
           !states_.truncated();
  }

  // The slowest part of a pipeline that beats the best so far takes no more than this.
  double UsefulLimit() const {
    if (objective_.slowest_weight == 0) return kInfinity;
    return (to_beat_ * kJustUnder - objective_(floors_.sum, 0, floors_.finish)) /
           objective_.slowest_weight;
  }

  int ProbeWidth() const {
    if (proving_) return kUnlimited;
    // Among like slots, ways differ only in where their hosts end; else in kinds of device too.
    const auto& groups = task_.supply.group_types;
    if (groups.size() != 1) return 12;
    return task_.supply.slot_types.size() == 1 ? 6 : 32;
  }

  bool Probe(double max_seconds) {
    if (max_seconds > reached_under_) reached_.clear();
    SweepResult result =
        RunSweep({.max_seconds = max_seconds, .width = ProbeWidth(), .starts = reached_});
    if (result.path) {
      if (Proves(result)) {
        reached_ = std::move(result.reached);
        reached_under_ = max_seconds;
        if (objective_.sum_weight == 0 && max_seconds >= UsefulLimit()) {
          floors_.ranges = task_.pricer.cuts().RangesOf(reached_, task_.measures.total_work);
        }
      }
      path_ = std::move(result.path);
      return true;
    }
    if (result.finished) low_ = max_seconds;
    if (Proves(result)) {
      floors_.slowest = std::max(floors_.slowest, max_seconds);
      if (max_seconds >= UsefulLimit()) floors_.objective = to_beat_;
    }
    return false;
  }

  // False if no pipeline can be of use. In inference, leaves one in `path_` if there is.
  bool FindFirst() {
    const double limit = UsefulLimit();
    if (limit < low_) {
      if (limit < floors_.slowest) floors_.objective = to_beat_;
      return false;
    }
    // A sweep is cheap under a tight limit, so the limit grows in leaps unless a plan gives a hint.
    if (objective_.sum_weight > 0 && task_.slowest_hint < limit / kJustUnder) return true;
    if (const double floor = low_; to_beat_ == kInfinity && floor > 0) {
      for (const double leap : {1.01, 1.05, 1.2, 1.6, 3.0, 10.0}) {
        if (Probe(floor * leap)) return true;
        if (budget_.exhausted()) return false;
      }
    }
    return Probe(limit);
  }

  // The cuts whose work is closest to that of the cuts of `path_`: a small share of all.
  std::vector<CutId> CutsNearPath() const {
    const int count = task_.pricer.cuts().size();
    const int radius = std::clamp<int>(count / (16 * std::ssize(path_->ends)), 2, 64);
    std::vector<CutId> near = {CutId(0)};
    for (const CutId end : path_->ends) {
      const int last = std::min(count - 2, end.value() + radius);
      for (int cut = std::max(near.back().value() + 1, end.value() - radius); cut <= last; ++cut) {
        near.emplace_back(cut);
      }
    }
    return near;
  }

  // A sweep's path only just meets its limit. Sweeps near it improve it for far less than full
  // ones.
  void Tighten() {
    double low = low_;
    for (bool halve = true; !budget_.exhausted(); halve = !halve) {
      const double high = path_->slowest_seconds;
      if (high - low <= 2 * kTolerance * high) return;
      const double limit = halve ? std::max((low + high) / 2, high * 0.995) : high * kJustUnder;
      const std::vector<CutId> near = CutsNearPath();
      SweepResult result = RunSweep({.max_seconds = limit, .width = ProbeWidth(), .starts = near});
      if (result.path) {
        path_ = std::move(result.path);
        // The neighbourhood has moved, so what failed before may no longer.
        if (path_->slowest_seconds <= low) low = low_;
        halve = false;
      } else if (halve) {
        low = limit;
      } else {
        return;
      }
    }
  }

  // Closes the gap between `low_` and the slowest part of the best pipeline known.
  void Bracket(bool roughly) {
    const bool training = objective_.sum_weight > 0;
    const auto known = [&] { return path_ ? path_->slowest_seconds : task_.slowest_hint; };
    // A hint is likely close to the best, so the first steps down from it are short.
    double step = task_.slowest_hint == kInfinity ? 1 : std::min(0.03, (1 - low_ / known()) / 8);
    bool found = true;
    for (int round = 0; objective_.slowest_weight > 0 && !budget_.exhausted(); ++round) {
      // With many parts, a better plan seldom lies close to the last.
      const bool tightens = path_ && IsDear() && !roughly && task_.supply.max_parts <= kFewParts;
      if (found && tightens) Tighten();
      const double high = known();
      const double exactness = training && IsDear() ? kFloorPrecision : 2 * kTolerance;
      const double precision = roughly ? kScoutPrecision : exactness;
      if (high - low_ <= precision * high) return;
      // The plan in hand may be the best, which one failure just under it proves.
      if ((tightens && round < 3 && (found || !training)) ||
          (!found && high - low_ < 0.01 * high)) {
        found = Probe(high * (1 - precision / 2));
        continue;
      }
      const double middle = low_ > 0 ? std::sqrt(low_) * std::sqrt(high) : high / 16;
      found = Probe(std::max(middle, high * (1 - std::max(step, precision))));
      if (found) step *= 3;
    }
  }

  void Minimize(PlanSink offer) {
    const bool relaxed = task_.pricer.cuts().resolution().relaxed;
    // The best plan most often has the fastest slowest part, and ways are fewest under that limit.
    bool tight = !proving_ && path_ && objective_.slowest_weight > 0;
    for (int width = 2; !budget_.exhausted(); width *= std::exchange(tight, false) ? 1 : 4) {
      const double limit = tight ? path_->slowest_seconds / kJustUnder : kInfinity;
      const std::vector<CutId> near =
          tight && task_.pricer.cuts().size() > kManyCuts ? CutsNearPath() : std::vector<CutId>();
      SweepResult result = RunSweep({.max_seconds = std::min(limit, UsefulLimit()),
                                     .width = width,
                                     .starts = near,
                                     .minimize = true,
                                     .to_beat = to_beat_ * kJustUnder,
                                     .slowest_floor = low_,
                                     .finish_floor = floors_.finish,
                                     .merge = proving_,
                                     .hopeful = relaxed});
      if (!tight && Proves(result) && low_ <= floors_.slowest) {
        floors_.objective = std::max(floors_.objective, std::min(to_beat_, result.objective));
      }
      const bool improved = result.path && !(proving_ && result.narrowed);
      if (improved) {
        to_beat_ = result.objective;
        path_ = std::move(result.path);
        Offer(offer);
      }
      if (tight) continue;
      if (!result.finished || !result.narrowed || floors_.objective >= to_beat_) return;
      // The next sweep would cost several times this one.
      if (budget_.left() < 4 * last_sweep_steps_) return;
      if (!proving_ && !improved && IsDear()) return;
    }
  }

  void Offer(PlanSink offer) {
    if (task_.supply.proposes) to_beat_ = std::min(to_beat_, offer(ToPlan(*path_)));
  }

  Plan ToPlan(const Path& path) const {
    const Problem& problem = task_.problem;
    Plan plan = {.part_of = Table<NodeId, PartId>(problem.graph.nodes.size()),
                 .placement = states_.Place(path.moves)};
    std::vector<NodeId> nodes;
    CutId start(0);
    for (const PartId part : plan.placement.ids()) {
      const CutId end = path.ends[part.value()];
      task_.pricer.cuts().NodesBetween(std::exchange(start, end), end, nodes);
      for (const NodeId node : nodes) {
        plan.part_of[node] = part;
        if (problem.fixed_of[node].valid() && plan.placement[part].empty()) {
          plan.placement[part] = problem.fixed_parts[problem.fixed_of[node]].devices;
        }
      }
    }
    const Table<NodeId, NodeId>& guides = task_.pricer.cuts().resolution().guides;
    for (const NodeId node : guides.ids()) plan.part_of[node] = plan.part_of[guides[node]];
    return plan;
  }

  const SearchTask& task_;
  const bool proving_;
  const Objective objective_;
  Budget& budget_;
  DeviceStates states_;
  double to_beat_;
  Floors floors_;
  double low_ = 0;  // No sweep found a pipeline whose slowest part is faster.
  std::optional<Path> path_;
  // The only cuts that any way reaches under this limit.
  std::vector<CutId> reached_;
  double reached_under_ = 0;
  int64_t last_sweep_steps_ = 0;
};

}  // namespace

void SearchPipelines(const SearchTask& task, Floors& floors, Budget& budget, PlanSink offer) {
  const Resolution& resolution = task.pricer.cuts().resolution();
  const bool bounds = task.supply.bounds && resolution.bounds;
  SearchTask rest = task;
  if (task.supply.proposes && !resolution.relaxed) {
    Budget share(bounds ? budget.left() * 4 / 5 : budget.left(), budget);
    Search search(task, false, share);
    const Floors found = search.Run(floors, offer);
    if (!bounds) return;
    floors = found;
    rest.to_beat = search.best();
    if (floors.objective >= rest.to_beat * (1 - 4 * kTolerance)) return;
  }
  if (bounds) floors = Search(rest, true, budget).Run(floors, offer);
}

void ScoutPipelines(const SearchTask& task, Floors& floors, Floors& outlook, Budget& budget) {
  const auto [proven, seen] = Search(task, false, budget).Scout(floors, outlook);
  if (task.supply.bounds && task.pricer.cuts().resolution().bounds) floors = proven;
  outlook = seen;
}

std::optional<Plan> FindAnyPipeline(const SearchTask& task, Budget& budget) {
  return Search(task, false, budget).FindAny();
}

}  // namespace shardplan
