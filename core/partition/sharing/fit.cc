// Packs the graph's order into the fewest devices, frees more by scattering their units, and then
// moves units across the cuts while that saves bytes.
#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "core/partition/sharing/anneal.h"
#include "core/partition/sharing/chain_packing.h"
#include "core/partition/sharing/exhaust.h"
#include "core/partition/sharing/floors.h"
#include "core/partition/sharing/itinerary.h"
#include "core/partition/sharing/replicate.h"
#include "core/partition/sharing/searches.h"
#include "core/partition/sharing/size_packing.h"

namespace shardplan::sharing {
namespace {

constexpr int64_t kPackingSteps = 40'000'000;
constexpr int64_t kStepsForEachUnit = 20'000;
constexpr int64_t kMaxAnnealingSteps = 15'000'000;
constexpr int kMaxSqueezes = 8;

// Bytes between sites, which are those between parts as long as a site has one.
class CutBytes final : public Landscape {
 public:
  CutBytes(const Task& task, const Ledger& ledger, Allowances allowances, Budget& budget)
      : ledger_(ledger), itinerary_(task, ledger, std::move(allowances), budget) {}

  bool Start() override {
    offset_ = 1 + ledger_.cut_bytes() / 8;
    return itinerary_.Start();
  }
  double Energy(double /*ceiling*/) override { return ledger_.cut_bytes() + offset_; }
  bool Accept(std::span<const Move> moves) override { return itinerary_.Follow(moves); }
  double Objective(double /*ceiling*/) override { return ledger_.cut_bytes(); }
  void Remember() override { itinerary_.Remember(); }
  std::vector<Run> Recall() override { return itinerary_.Recall(); }

 private:
  const Ledger& ledger_;
  Itinerary itinerary_;
  double offset_ = 0;  // Keeps overflow from being free where nothing is cut.
};

class Fitter {
 public:
  Fitter(const Task& task, const Cancellation& cancellation)
      : task_(task), judge_(task.judge), cancellation_(cancellation) {}

  Floor Search() {
    floor_.devices = DevicesFloor(task_);
    floor_.objective = floor_.devices > task_.sites.size() ? kInfinity : CutBytesFloor(task_);

    TryOneSite();
    PackInOrder();
    if (!judge_.has_plan()) PackAnyhow(RoomiestSites(task_.sites, task_.sites.size()));
    for (int squeezes = 0; squeezes < kMaxSqueezes && MayFreeASite(); ++squeezes) {
      if (!FreeASite()) break;
    }
    if (judge_.has_plan() && IsOpen()) Polish(AssignmentOf(task_, judge_.plan()));
    if (IsOpen() && Exhaust(task_, cancellation_)) return judge_.standing();
    return floor_;
  }

 private:
  bool IsOpen() const { return judge_.IsOpen(floor_) && !cancellation_.cancelled(); }
  bool MayFreeASite() const { return judge_.has_plan() && judge_.score().devices > floor_.devices; }
  int64_t AnnealingSteps() const {
    return std::min(kMaxAnnealingSteps, kStepsForEachUnit * task_.graph.size());
  }

  void TryOneSite() {
    Budget budget(kPackingSteps, cancellation_);
    Table<DeviceTypeId, bool> tried(task_.problem.cluster.types.size());
    for (const SiteId id : task_.sites.ids()) {
      const Site& site = task_.sites[id];
      if (floor_.devices > 1 || judge_.has_plan() || budget.exhausted()) return;
      if (tried[site.type] || site.capacity < task_.graph.least_resident_bytes) continue;
      tried[site.type] = true;
      judge_.Offer(PlanOf(task_, FormRuns(task_, Assignment(task_.graph.size(), id))), budget);
    }
  }

  // The safe estimate of what a part needs beside its weights is often too high, so bolder ones
  // follow; and where a device has several parts it may be too low.
  void PackInOrder() {
    const bool is_exact = std::ranges::none_of(task_.graph.costs, [](const auto& costs) {
      return std::ranges::any_of(costs, &UnitCost::holds_nets);
    });
    for (const double share : {1.0, 0.5, 0.0, 2.0, 4.0}) {
      if (!IsOpen() || (share > 1 && judge_.has_plan()) || (share != 1 && is_exact)) return;
      Budget budget(kPackingSteps + 200 * int64_t{task_.graph.size()}, cancellation_);
      const std::optional<Assignment> assignment = PackChain(task_, share, budget);
      if (!assignment) continue;
      Ledger ledger(task_, *assignment);
      if (!judge_.IsOpen({ledger.sites_used(), ledger.cut_bytes()})) continue;
      const Plan plan = PlanOf(task_, FormRuns(task_, *assignment));
      const std::optional<Score> score = judge_.Offer(plan, budget);
      if (score && !score->fits) Polish(*assignment);
    }
  }

  bool PackAnyhow(const std::vector<SiteId>& sites) {
    const std::optional<Assignment> assignment = PackBySize(task_, sites);
    return assignment && Improve(*assignment, sites, /*keeps_parts=*/false);
  }

  bool FreeASite() {
    const int devices = judge_.score().devices;
    Assignment assignment = AssignmentOf(task_, judge_.plan());
    const Ledger ledger(task_, assignment);
    std::vector<SiteId> sites = SitesInReach(task_, ledger, 0);
    const auto emptiest = std::ranges::min_element(sites, {}, [&](SiteId site) {
      return task_.sites[site].pinned ? kInfinity : ledger[site].bytes;
    });
    const SiteId freed = *emptiest;
    sites.erase(emptiest);
    std::ranges::stable_sort(
        sites, {}, [&](SiteId site) { return ledger[site].bytes - task_.sites[site].capacity; });
    bool scattered = true;
    for (const UnitId unit : assignment.ids()) {
      if (assignment[unit] != freed) continue;
      const auto site =
          std::ranges::find_if(sites, [&](SiteId id) { return task_.MayRun(unit, id); });
      scattered &= site != sites.end();
      if (scattered) assignment[unit] = *site;
    }
    if (!scattered || !Improve(assignment, sites, /*keeps_parts=*/false)) {
      PackAnyhow(RoomiestSites(task_.sites, devices - 1));
    }
    return judge_.score().devices < devices && !cancellation_.cancelled();
  }

  void Polish(const Assignment& assignment) { Improve(assignment, {}, /*keeps_parts=*/true); }

  // Anneals on `sites`, or on those in use. Returns whether the result fits.
  bool Improve(const Assignment& assignment, std::vector<SiteId> sites, bool keeps_parts) {
    Budget budget(AnnealingSteps() + 1000 * int64_t{task_.graph.size()}, cancellation_);
    Ledger ledger(task_, assignment);
    const std::vector<Run> runs = FormRuns(task_, assignment);
    const Plan plan = PlanOf(task_, runs);
    const std::optional<Score> score = judge_.Offer(plan, budget);
    if (!score) return false;
    ledger.Calibrate(plan, *score, /*only_raise=*/false);
    Allowances allowances(keeps_parts ? task_.sites.size() : 0);
    for (const Run& run : runs) {
      if (keeps_parts) ++allowances[run.site];
    }
    if (sites.empty()) sites = SitesInReach(task_, ledger, 0);
    const double share = 1.0 / static_cast<double>(sites.size());
    CutBytes cut_bytes(task_, ledger, std::move(allowances), budget);
    const Annealing annealing = {.targets = std::move(sites),
                                 .hot = (keeps_parts ? 0.1 : 0.3) * share,
                                 .cold = 0.002 * share,
                                 .overflow_weight = (keeps_parts ? 10 : 100) * share,
                                 .enough = floor_.objective};
    return Anneal(task_, annealing, ledger, cut_bytes, budget) || score->fits;
  }

  const Task& task_;
  Judge& judge_;
  const Cancellation& cancellation_;
  Floor floor_;
};

}  // namespace

absl::StatusOr<Solution> FitInMemory(const Problem& problem, MemoryReplay& replay,
                                     const Cancellation& cancellation) {
  const Measures measures = Measure(problem);
  const UnitGraph graph = BuildUnitGraph(problem, measures);
  const Suppliers suppliers(problem, measures);
  const Sites sites = ListSites(problem, measures, suppliers, std::max(1, problem.replicas));
  Judge judge(problem, replay);
  const Task task = {problem, measures, graph, sites, judge};
  const Floor floor = Fitter(task, cancellation).Search();
  ABSL_ASSIGN_OR_RETURN(Solution solution,
                        std::move(judge).Conclude(floor, measures, cancellation));
  if (auto copies = Replicate(problem, solution)) {
    std::tie(solution.placement, solution.score) = *std::move(copies);
  }
  return solution;
}

}  // namespace shardplan::sharing
