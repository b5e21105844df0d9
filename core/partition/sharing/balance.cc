// Starts from the best pipeline with one part on each device, and anneals the devices' loads.
#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "core/partition/sharing/anneal.h"
#include "core/partition/sharing/chain_packing.h"
#include "core/partition/sharing/contiguous.h"
#include "core/partition/sharing/exhaust.h"
#include "core/partition/sharing/floors.h"
#include "core/partition/sharing/itinerary.h"
#include "core/partition/sharing/replicate.h"
#include "core/partition/sharing/searches.h"
#include "core/partition/sharing/size_packing.h"

namespace shardplan::sharing {
namespace {

constexpr int64_t kStartingSteps = 37'500'000;
constexpr int kFreeParts = 16;  // A limit so high seldom binds, so it is only checked afterwards.

struct Trial {
  int percent;  // Of the steps.
  double hot;
  int most_parts;  // On a device. Few parts steer a run away from needless cuts.
};
// Short runs find the rare good place for a heavy cut; a long one evens out many light nodes.
constexpr Trial kTrials[] = {{8, 0.03, 4},          {8, 0.1, kUnlimited}, {8, 0.01, 3},
                             {8, 0.03, kUnlimited}, {8, 0.05, 4},         {40, 0.02, 5}};
constexpr Trial kPolishing = {20, 0.002, kUnlimited};
constexpr int kSitesToSpreadTo = 4;
constexpr int kLogPower = 5;

// A high norm of the sites' loads. Unlike the largest, it also falls when the second largest does.
class Loads final : public Landscape {
 public:
  Loads(const Task& task, const Ledger& ledger, Allowances allowances, Budget& budget)
      : ledger_(ledger),
        budget_(budget),
        sites_(task.sites.ids()),
        itinerary_(task, ledger, std::move(allowances), budget) {}

  bool Start() override {
    Recount();
    return itinerary_.Start();
  }

  double Energy(double /*ceiling*/) override {
    budget_.Spend(40);
    trial_ = sum_;
    for (const auto& [site, before] : ledger_.changed()) {
      trial_ += Power(ledger_[site].seconds) - Power(before.seconds);
    }
    double norm = std::max(trial_, 1e-9 * sum_);
    for (int step = 0; step < kLogPower; ++step) norm = std::sqrt(norm);
    return norm * scale_;
  }

  bool Accept(std::span<const Move> moves) override {
    if (!itinerary_.Follow(moves)) return false;
    sum_ = trial_;
    if (sum_ < 1e-3 || sum_ > 1e6 || ++accepted_ % 4096 == 0) Recount();
    return true;
  }

  double Objective(double ceiling) override {
    if (ledger_[busiest_].seconds >= ceiling) return ledger_[busiest_].seconds;
    for (const SiteId site : sites_) {
      budget_.Spend(1);
      if (ledger_[site].seconds > ledger_[busiest_].seconds) busiest_ = site;
    }
    return ledger_[busiest_].seconds;
  }

  void Remember() override { itinerary_.Remember(); }
  std::vector<Run> Recall() override { return itinerary_.Recall(); }

 private:
  double Power(double seconds) const {
    double power = std::min(seconds / scale_, 1e6);
    for (int step = 0; step < kLogPower; ++step) power *= power;
    return power < 1e-200 ? 0 : power;
  }

  void Recount() {
    scale_ = std::max(Objective(kInfinity), 1e-300);
    sum_ = 0;
    for (const SiteId site : sites_) sum_ += Power(ledger_[site].seconds);
  }

  const Ledger& ledger_;
  Budget& budget_;
  const IndexRange<SiteId> sites_;
  Itinerary itinerary_;
  SiteId busiest_ = SiteId(0);
  double scale_ = 1;
  double sum_ = 0;
  double trial_ = 0;
  int64_t accepted_ = 0;
};

class Balancer {
 public:
  Balancer(const Task& task, double floor, const Cancellation& cancellation)
      : task_(task), floor_(floor), cancellation_(cancellation) {}

  void From(const Assignment& start) {
    const int64_t steps = StepsWorthAnnealing(task_);
    if (steps == 0) return;
    for (const Trial& trial : kTrials) Try(start, steps, trial);
    if (task_.judge.has_plan()) Try(AssignmentOf(task_, task_.judge.plan()), steps, kPolishing);
  }

 private:
  void Try(const Assignment& start, int64_t steps, const Trial& trial) {
    if (!task_.judge.IsOpen({.objective = floor_})) return;
    Budget budget(steps * trial.percent / 100, cancellation_);
    Ledger ledger(task_, start);
    const std::vector<Run> runs = FormRuns(task_, start);
    const Plan plan = PlanOf(task_, runs);
    if (const std::optional<Score> score = task_.judge.Offer(plan, budget)) {
      ledger.Calibrate(plan, *score, /*only_raise=*/false);
    }
    const std::vector<SiteId> targets = SitesInReach(task_, ledger, kSitesToSpreadTo);
    Allowances allowances(task_.sites.size());
    for (const Run& run : runs) ++allowances[run.site];
    const int limit = task_.problem.max_parts_per_device;
    for (const SiteId site : targets) {
      allowances[site] =
          std::min(limit, std::max(allowances[site], std::min(trial.most_parts, kFreeParts)));
    }
    if (std::min(limit, trial.most_parts) >= kFreeParts && task_.problem.parts == 0)
      allowances = {};
    Loads loads(task_, ledger, std::move(allowances), budget);
    const double share = 6.0 / std::max<double>(6, ledger.sites_used());
    const auto replicas = static_cast<double>(task_.sites[SiteId(0)].devices.size());
    const Annealing annealing = {.targets = targets,
                                 .hot = trial.hot * share,
                                 .cold = 5e-5 * share,
                                 .overflow_weight = share,
                                 .enough = floor_ * replicas,
                                 .seed = ++trials_};
    Anneal(task_, annealing, ledger, loads, budget);
  }

  const Task& task_;
  const double floor_;
  const Cancellation& cancellation_;
  uint64_t trials_ = 0;
};

std::optional<Assignment> AnyStart(const Task& task, const Cancellation& cancellation) {
  Budget budget(kStartingSteps, cancellation);
  if (std::optional<Assignment> packed = PackChain(task, 1, budget)) return packed;
  return PackBySize(task, RoomiestSites(task.sites, task.sites.size()));
}

}  // namespace

absl::StatusOr<Solution> BalanceDevices(const Problem& problem, MemoryReplay& replay,
                                        const Cancellation& cancellation) {
  const Measures measures = Measure(problem);
  const Suppliers suppliers(problem, measures);
  Floor floor = {.objective = BottleneckFloor(problem, measures, suppliers)};
  Judge judge(problem, replay);
  const std::optional<Plan> contiguous = BestContiguousPlan(problem, cancellation);
  Budget scoring(0, cancellation);
  if (contiguous) judge.Offer(*contiguous, scoring);

  const UnitGraph graph = BuildUnitGraph(problem, measures);
  if (contiguous) {
    const Sites sites = SitesAround(problem, measures, contiguous->placement);
    const Task task = {problem, measures, graph, sites, judge};
    Balancer(task, floor.objective, cancellation).From(AssignmentOf(task, *contiguous));
  }
  const Sites sites = ListSites(problem, measures, suppliers, std::max(1, problem.replicas));
  const Task task = {problem, measures, graph, sites, judge};
  if (!judge.has_plan()) {
    if (const std::optional<Assignment> start = AnyStart(task, cancellation)) {
      Balancer(task, floor.objective, cancellation).From(*start);
    }
  }
  // Without any plan, there is none with replicas either: each replica would be one.
  if (judge.IsOpen(floor) && Exhaust(task, cancellation) &&
      (problem.replicas == 1 || !judge.has_plan())) {
    floor.objective = judge.standing().objective;
  }
  ABSL_ASSIGN_OR_RETURN(Solution solution,
                        std::move(judge).Conclude(floor, measures, cancellation));
  auto copies = Replicate(problem, solution);
  if (copies && copies->second.objective < solution.score.objective) {
    std::tie(solution.placement, solution.score) = *std::move(copies);
    solution.lower_bound = std::min(floor.objective, solution.score.objective);
  }
  return solution;
}

}  // namespace shardplan::sharing
