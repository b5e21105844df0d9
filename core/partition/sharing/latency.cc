// Starts from one device, from the graph's order packed into devices, and from list scheduling;
// anneals the best of them; and then joins the parts that no other waits between.
#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "core/partition/sharing/chain_packing.h"
#include "core/partition/sharing/exhaust.h"
#include "core/partition/sharing/floors.h"
#include "core/partition/sharing/joining.h"
#include "core/partition/sharing/list_schedule.h"
#include "core/partition/sharing/searches.h"
#include "core/partition/sharing/size_packing.h"
#include "core/partition/sharing/timeline.h"

namespace shardplan::sharing {
namespace {

constexpr int64_t kFirstPlanSteps = 40'000'000;
constexpr int kSpareSites = 2;

// The fastest site that holds the whole model, if any does.
std::optional<Assignment> OnOneSite(const Task& task, Budget& budget) {
  std::vector<std::pair<double, SiteId>> choices;
  Table<DeviceTypeId, bool> listed(task.problem.cluster.types.size());
  for (const SiteId id : task.sites.ids()) {
    const Site& site = task.sites[id];
    if (listed[site.type] || site.capacity < task.graph.least_resident_bytes) continue;
    listed[site.type] = true;
    double seconds = 0;
    for (const UnitCost& cost : task.graph.costs[site.processor]) seconds += cost.seconds;
    if (seconds < kInfinity) choices.emplace_back(seconds, id);
  }
  std::ranges::sort(choices);
  for (const auto& [seconds, site] : choices) {
    Assignment assignment(task.graph.size(), site);
    const std::optional<Score> score =
        task.judge.Offer(PlanOf(task, FormRuns(task, assignment)), budget);
    if (score && score->fits) return assignment;
  }
  return std::nullopt;
}

class LatencySearch {
 public:
  LatencySearch(const Task& task, const Cancellation& cancellation)
      : task_(task), cancellation_(cancellation), floor_({.objective = LatencyFloor(task)}) {}

  Floor Search() {
    Budget budget(kFirstPlanSteps + 2000 * int64_t{task_.graph.size()}, cancellation_);
    const std::optional<Assignment> alone = OnOneSite(task_, budget);
    Consider(alone);
    if (IsOpen()) Consider(ListSchedule(task_, budget));
    if (IsOpen()) Consider(PackChain(task_, 1, budget));
    if (!task_.judge.has_plan()) {
      Consider(PackBySize(task_, RoomiestSites(task_.sites, task_.sites.size())));
    }
    std::ranges::stable_sort(starts_, {}, &Start::standing);
    const int64_t steps = StepsWorthAnnealing(task_);
    if (!starts_.empty()) {
      Improve(starts_[0].assignment, steps / 4, 0.05);
      Improve(starts_[std::min<size_t>(1, starts_.size() - 1)].assignment, steps / 4, 0.01);
    }
    for (const double hot : {0.02, 0.002}) {
      if (task_.judge.has_plan()) Improve(AssignmentOf(task_, task_.judge.plan()), steps / 4, hot);
    }
    if (IsOpen() && Exhaust(task_, cancellation_))
      floor_.objective = task_.judge.standing().objective;
    if (task_.judge.has_plan()) {
      task_.judge.Offer(PlanOf(task_, JoinedRuns(task_, task_.judge.plan(), task_.judge.score())),
                        budget);
    }
    return floor_;
  }

 private:
  struct Start {
    std::pair<bool, double> standing;  // Whether it overflows, then its latency.
    Assignment assignment;
  };

  bool IsOpen() const { return task_.judge.IsOpen(floor_) && !cancellation_.cancelled(); }

  std::optional<Score> Offer(Ledger& ledger, Timeline& timeline, Budget& budget) {
    if (!timeline.Start()) return std::nullopt;
    const Plan plan = PlanOf(task_, timeline.Recall());
    std::optional<Score> score = task_.judge.Offer(plan, budget);
    if (score) ledger.Calibrate(plan, *score, /*only_raise=*/false);
    return score;
  }

  void Consider(const std::optional<Assignment>& assignment) {
    const auto is_same = [&](const Start& start) {
      return std::ranges::equal(start.assignment, *assignment);
    };
    if (!assignment || std::ranges::any_of(starts_, is_same)) return;
    Budget budget(0, cancellation_);
    Ledger ledger(task_, *assignment);
    Timeline timeline(task_, ledger, budget);
    if (const std::optional<Score> score = Offer(ledger, timeline, budget)) {
      starts_.push_back({{!score->fits, score->objective}, *assignment});
    }
  }

  void Improve(const Assignment& assignment, int64_t steps, double hot) {
    if (steps == 0 || !IsOpen()) return;
    Budget budget(steps, cancellation_);
    Ledger ledger(task_, assignment);
    Timeline timeline(task_, ledger, budget);
    if (!Offer(ledger, timeline, budget)) return;
    const double scale = std::min(1.0, 100.0 / task_.graph.size());
    const Annealing annealing = {.targets = SitesInReach(task_, ledger, kSpareSites),
                                 .hot = hot * scale,
                                 .cold = 1e-4 * scale,
                                 .overflow_weight = 0.5,
                                 .enough = floor_.objective,
                                 .seed = ++trials_};
    Anneal(task_, annealing, ledger, timeline, budget);
  }

  const Task& task_;
  const Cancellation& cancellation_;
  Floor floor_;
  std::vector<Start> starts_;
  uint64_t trials_ = 0;
};

}  // namespace

absl::StatusOr<Solution> MinimizeLatency(const Problem& problem, MemoryReplay& replay,
                                         const Cancellation& cancellation) {
  const Measures measures = Measure(problem);
  const UnitGraph graph = BuildUnitGraph(problem, measures);
  const Suppliers suppliers(problem, measures);
  const Sites sites = ListSites(problem, measures, suppliers, 1);
  Judge judge(problem, replay);
  const Task task = {problem, measures, graph, sites, judge};
  const Floor floor = LatencySearch(task, cancellation).Search();
  return std::move(judge).Conclude(floor, measures, cancellation);
}

}  // namespace shardplan::sharing
