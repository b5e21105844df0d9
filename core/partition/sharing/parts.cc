#include "core/partition/sharing/parts.h"

#include <algorithm>
#include <functional>
#include <queue>
#include <utility>

namespace shardplan::sharing {
namespace {

template <typename T>
using LowestFirst = std::priority_queue<T, std::vector<T>, std::greater<>>;

class RunFormer {
 public:
  RunFormer(const Task& task, const Assignment& assignment)
      : task_(task),
        units_(task.problem.units),
        assignment_(assignment),
        waits_(units_.size()),
        run_of_(units_.size(), -1),
        ready_(task.sites.size()),
        outside_waits_(task.sites.size()) {
    for (const UnitId unit : units_.ids()) {
      waits_[unit] = static_cast<int>(units_.predecessors[unit].size());
      if (waits_[unit] == 0) ready_[assignment[unit]].push(unit);
      for (const UnitId before : units_.predecessors[unit]) {
        if (assignment[before] != assignment[unit]) ++outside_waits_[assignment[unit]];
      }
    }
    for (const SiteId site : task.sites.ids()) {
      if (outside_waits_[site] == 0 && !ready_[site].empty())
        free_.emplace(ready_[site].top(), site);
    }
  }

  std::vector<Run> Form() && {
    for (const UnitId first : units_.ids()) {
      // A site that waits for no other can run to its end. Failing that, the graph's order decides.
      while (run_of_[first] < 0) {
        const SiteId site = free_.empty() ? assignment_[first] : free_.top().second;
        if (!free_.empty()) free_.pop();
        RunAllReady(site);
      }
    }
    Postpone();
    for (const UnitId unit : units_.ids()) runs_[run_of_[unit]].units.push_back(unit);
    std::erase_if(runs_, [](const Run& run) { return run.units.empty(); });
    return std::move(runs_);
  }

 private:
  void RunAllReady(SiteId site) {
    runs_.push_back({.site = site, .units = {}});
    bool has_fixed = false;
    while (!ready_[site].empty()) {
      UnwindIfCancelled();
      const UnitId unit = ready_[site].top();
      ready_[site].pop();
      if (task_.graph.fixed[unit].valid() && std::exchange(has_fixed, true)) {
        runs_.push_back({.site = site, .units = {}});
      }
      run_of_[unit] = static_cast<int>(runs_.size()) - 1;
      for (const UnitId after : units_.successors[unit]) {
        const SiteId there = assignment_[after];
        if (--waits_[after] == 0) ready_[there].push(after);
        if (there != site && --outside_waits_[there] == 0) free_.emplace(after, there);
      }
    }
  }

  // A unit that writes more than it reads, such as a weight's cast, belongs with its readers.
  void Postpone() {
    const auto runs_of = Lists<SiteId, int>::Collect(task_.sites.size(), [&](const auto& emit) {
      for (int run = 0; run < std::ssize(runs_); ++run) emit(runs_[run].site, run);
    });
    const UnitGraph& graph = task_.graph;
    for (const UnitId unit : units_.ids().reversed()) {
      if (units_.successors[unit].empty() || graph.fixed[unit].valid()) continue;
      double growth = 0;
      for (const NetId net : graph.nets_of[unit]) {
        growth += (graph.Writes(unit, net) ? 1 : -1) * graph.nets[net].bytes;
      }
      if (growth <= 0) continue;
      int latest = kUnlimited;
      for (const UnitId after : units_.successors[unit]) latest = std::min(latest, run_of_[after]);
      if (runs_[latest].site != assignment_[unit] && !units_.predecessors[unit].empty()) continue;
      run_of_[unit] = std::ranges::upper_bound(runs_of[assignment_[unit]], latest)[-1];
    }
  }

  const Task& task_;
  const Units& units_;
  const Assignment& assignment_;
  Table<UnitId, int> waits_;
  Table<UnitId, int> run_of_;
  Table<SiteId, LowestFirst<UnitId>> ready_;
  Table<SiteId, int> outside_waits_;
  LowestFirst<std::pair<UnitId, SiteId>> free_;
  std::vector<Run> runs_;
};

void SplitToReach(const Task& task, int count, std::vector<Run>& runs) {
  Table<SiteId, int> parts(task.sites.size());
  for (const Run& run : runs) ++parts[run.site];
  int missing = count - static_cast<int>(runs.size());
  std::vector<Run> split;
  for (const Run& run : runs) {
    const auto size = static_cast<int>(run.units.size());
    const int extra = std::max(
        0, std::min({missing, size - 1, task.problem.max_parts_per_device - parts[run.site]}));
    missing -= extra;
    parts[run.site] += extra;
    for (int64_t piece = 0; piece <= extra; ++piece) {
      split.push_back({.site = run.site,
                       .units = {run.units.begin() + size * piece / (extra + 1),
                                 run.units.begin() + size * (piece + 1) / (extra + 1)}});
    }
  }
  runs = std::move(split);
}

}  // namespace

std::vector<Run> FormRuns(const Task& task, const Assignment& assignment) {
  return RunFormer(task, assignment).Form();
}

Plan PlanOf(const Task& task, std::vector<Run> runs) {
  const Problem& problem = task.problem;
  std::erase_if(runs, [](const Run& run) { return run.units.empty(); });
  if (std::ssize(runs) < problem.parts) SplitToReach(task, problem.parts, runs);
  Plan plan = {.part_of = Table<NodeId, PartId>(problem.graph.nodes.size()), .placement = {}};
  for (const Run& run : runs) {
    UnwindIfCancelled();
    const PartId part = plan.placement.Add(task.sites[run.site].devices);
    if (problem.goal == Goal::kLatency) plan.threads.Add(run.threads);
    for (const UnitId unit : run.units) {
      for (const NodeId node : problem.units.nodes[unit]) plan.part_of[node] = part;
    }
  }
  return plan;
}

Assignment AssignmentOf(const Task& task, const Plan& plan) {
  Table<DeviceId, SiteId> site_of(task.problem.cluster.devices.size());
  for (const SiteId site : task.sites.ids()) site_of[task.sites[site].devices[0]] = site;
  Assignment assignment;
  for (const UnitId unit : task.graph.ids()) {
    assignment.Add(site_of[plan.placement[plan.part_of[task.problem.units.nodes[unit][0]]][0]]);
  }
  return assignment;
}

bool MeetConstraints(const Task& task, Assignment& assignment) {
  const UnitGraph& graph = task.graph;
  // Where it can, a pinned unit takes all that is with it to its site, in exchange.
  Table<SiteId, SiteId> renamed;
  for (const SiteId site : task.sites.ids()) renamed.Add(site);
  Table<SiteId, SiteId> old_names = renamed;
  Table<SiteId, bool> settled(task.sites.size());
  for (const UnitId unit : graph.ids()) {
    const SiteId pin = task.PinOf(unit);
    const SiteId now = renamed[assignment[unit]];
    if (!pin.valid() || settled[pin] || settled[now]) continue;
    settled[pin] = true;
    std::swap(renamed[old_names[pin]], renamed[old_names[now]]);
    std::swap(old_names[pin], old_names[now]);
  }
  for (const BundleId bundle : graph.bundles.ids()) {
    const auto units = graph.bundles[bundle];
    const auto suits = [&](SiteId site) {
      return std::ranges::all_of(units, [&](UnitId unit) { return task.MayRun(unit, site); });
    };
    SiteId site = renamed[assignment[units[0]]];
    for (int next = 0; !suits(site); site = SiteId(next++)) {
      if (next == task.sites.size()) return false;
    }
    for (const UnitId unit : units) assignment[unit] = site;
  }
  return true;
}

}  // namespace shardplan::sharing
