#include "core/partition/sharing/joining.h"

#include <algorithm>

namespace shardplan::sharing {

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
    UnwindIfCancelled();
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
    runs[run].units.append_range(units_of[id]);
    joints[run].end = end;
    joints[run].has_fixed |= is_fixed;
    joints[run].readers.append_range(readers);
  }
  return runs;
}

}  // namespace shardplan::sharing
