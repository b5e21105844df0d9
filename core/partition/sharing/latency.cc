// Starts from one device, from the graph's order packed into devices, and from list scheduling;
// anneals the best of them; and then joins the parts that no other waits between.
#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "core/partition/sharing/chain_packing.h"
#include "core/partition/sharing/exhaust.h"
#include "core/partition/sharing/floors.h"
#include "core/partition/sharing/searches.h"
#include "core/partition/sharing/timeline.h"

namespace shardplan::sharing {
namespace {

constexpr int64_t kPackingSteps = 40'000'000;
constexpr int64_t kStepsForEachSquaredUnit = 100'000;
constexpr int64_t kMaxAnnealingSteps = 280'000'000;
constexpr int kSpareSites = 2;
constexpr int64_t kMaxListingChoices = 20'000'000;

// Each unit, most urgent first, on the site where it would end soonest and that has room for it.
std::optional<Assignment> ListSchedule(const Task& task, Budget& budget) {
  const UnitGraph& graph = task.graph;
  const int64_t most_sites = kMaxListingChoices / (graph.size() + graph.pins.item_count());
  const IndexRange<SiteId> sites(
      static_cast<int>(std::clamp<int64_t>(most_sites, 1, task.sites.size())));
  Assignment assignment(graph.size());
  Table<BundleId, SiteId> homes(graph.bundles.size());
  Table<UnitId, double> ends(graph.size());
  Table<SiteId, double> free_at(task.sites.size());
  Table<SiteId, double> bytes(task.sites.size());
  Table<SiteId, double> transients(task.sites.size());
  for (const UnitId unit : ByUrgency(task, nullptr)) {
    if (budget.exhausted()) return std::nullopt;
    SiteId& home = homes[graph.bundle_of[unit]];
    std::pair<double, double> best = {kInfinity, kInfinity};  // Overflow, then its end.
    for (const SiteId site : sites) {
      if (!task.MayRun(unit, site) || (home.valid() && site != home)) continue;
      const UnitCost& cost = task.CostOf(unit, site);
      double start = free_at[site];
      double seconds = cost.seconds;
      double needed = cost.floor_bytes;
      for (const NetId net : graph.nets_of[unit]) {
        const UnitId writer = graph.pins[net][0];
        if (!graph.nets[net].is_written || writer == unit) continue;
        const bool crosses = assignment[writer] != site;
        start = std::max(start,
                         ends[writer] + (crosses ? task.Price(net, assignment[writer], site) : 0));
        if (!crosses) continue;
        seconds += task.Price(net, site, assignment[writer]);
        if (cost.holds_nets) needed += graph.nets[net].held_bytes;
      }
      const double transient =
          std::max(transients[site], cost.holds_nets ? graph.transient_bytes[unit] : 0);
      // As much again is kept for what the site may yet have to send.
      const double excess = bytes[site] + needed + 2 * transient - task.sites[site].capacity;
      const std::pair outcome(std::max(0.0, excess), start + seconds);
      if (outcome >= best) continue;
      best = outcome;
      assignment[unit] = site;
    }
    if (!assignment[unit].valid()) assignment[unit] = SiteId(0);
    home = assignment[unit];
    ends[unit] = free_at[home] = std::min(best.second, 1e300);
    const UnitCost& cost = task.CostOf(unit, home);
    bytes[home] += cost.floor_bytes;
    for (const NetId net : graph.nets_of[unit]) {
      const SiteId from = assignment[graph.pins[net][0]];
      if (!cost.holds_nets || !graph.nets[net].is_written || from == home) continue;
      for (const SiteId end : {from, home}) bytes[end] += graph.nets[net].held_bytes;
    }
    if (cost.holds_nets) transients[home] = std::max(transients[home], graph.transient_bytes[unit]);
  }
  if (!MeetConstraints(task, assignment)) return std::nullopt;
  return assignment;
}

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
    const Assignment assignment(task.graph.size(), site);
    const std::optional<Score> score =
        task.judge.Offer(PlanOf(task, FormRuns(task, assignment)), budget);
    if (score && score->fits) return assignment;
  }
  return std::nullopt;
}

// Joins a part to the one that it follows without a pause, where that delays nothing.
std::vector<Run> JoinedRuns(const Task& task, const Plan& plan, const Score& score) {
  const UnitGraph& graph = task.graph;
  const Assignment assignment = AssignmentOf(task, plan);
  const auto part_of = [&](UnitId unit) { return plan.part_of[task.problem.units.nodes[unit][0]]; };
  const auto units_of = Lists<PartId, UnitId>::Collect(score.parts.size(), [&](const auto& emit) {
    for (const UnitId unit : graph.ids()) emit(part_of(unit), unit);
  });
  struct Joint {
    double start;
    double end;
    bool has_fixed;

    std::vector<PartId> readers = {};
  };
  std::vector<Run> runs;
  std::vector<Joint> joints;
  Table<PartId, int> run_of(score.parts.size(), -1);
  Table<SiteId, int> last_runs(task.sites.size(), -1);
  for (const PartId id : score.parts.ids()) {
    const PartScore& part = score.parts[id];
    const SiteId site = assignment[units_of[id][0]];
    const double end = part.start_seconds + part.compute_seconds + part.transfer_seconds;
    const bool is_fixed =
        std::ranges::any_of(units_of[id], [&](UnitId unit) { return graph.fixed[unit].valid(); });
    std::vector<int> sources;
    std::vector<PartId> readers;
    for (const UnitId unit : units_of[id]) {
      for (const UnitId before : task.problem.units.predecessors[unit]) {
        if (part_of(before) != id) sources.push_back(run_of[part_of(before)]);
      }
      for (const UnitId after : task.problem.units.successors[unit])
        readers.push_back(part_of(after));
    }
    const bool shares_cores = part.threads < task.TypeOf(site).cores;
    int run = shares_cores && !sources.empty() ? std::ranges::max(sources) : last_runs[site];
    const auto can_join = [&](Joint& joint) {
      std::erase_if(joint.readers,
                    [&](PartId reader) { return reader == id || run_of[reader] == run; });
      return runs[run].site == site && runs[run].threads == part.threads &&
             !(is_fixed && joint.has_fixed) && joint.end >= part.start_seconds &&
             joint.readers.size() < 64 &&
             std::ranges::all_of(
                 sources,
                 [&](int source) {
                   return source == run || (source < run && joints[source].end <= joint.start);
                 }) &&
             std::ranges::all_of(
                 joint.readers,
                 [&](PartId reader) {
                   return run_of[reader] < 0 && score.parts[reader].start_seconds >= end;
                 });
    };
    if (run < 0 || !can_join(joints[run])) {
      run = last_runs[site] = static_cast<int>(runs.size());
      runs.push_back({.site = site, .units = {}, .threads = part.threads});
      joints.push_back({.start = part.start_seconds, .end = end, .has_fixed = false});
    }
    run_of[id] = run;
    runs[run].units.insert(runs[run].units.end(), units_of[id].begin(), units_of[id].end());
    joints[run].end = end;
    joints[run].has_fixed |= is_fixed;
    joints[run].readers.insert(joints[run].readers.end(), readers.begin(), readers.end());
  }
  return runs;
}

class LatencySearch {
 public:
  LatencySearch(const Task& task, const Cancellation& cancellation)
      : task_(task), cancellation_(cancellation), floor_({.objective = LatencyFloor(task)}) {}

  Floor Search() {
    Budget budget(kPackingSteps + 2000 * int64_t{task_.graph.size()}, cancellation_);
    const std::optional<Assignment> alone = OnOneSite(task_, budget);
    Consider(alone);
    if (IsOpen()) Consider(ListSchedule(task_, budget));
    if (IsOpen()) Consider(PackChain(task_, 1, budget));
    if (!task_.judge.has_plan()) {
      std::vector<SiteId> all;
      for (const SiteId site : task_.sites.ids()) all.push_back(site);
      Consider(PackBySize(task_, all));
    }
    std::ranges::stable_sort(starts_, {}, &Start::standing);
    const int64_t units = std::min(task_.graph.size(), 1000);
    const int64_t steps = std::min(kMaxAnnealingSteps, kStepsForEachSquaredUnit * units * units);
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
    // With fewer trials than this for each unit, annealing finds nothing.
    const bool is_too_large = steps < 3 * int64_t{task_.graph.size()} * task_.graph.size() / 64;
    if (!IsOpen() || (is_too_large && task_.judge.has_plan())) return;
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
