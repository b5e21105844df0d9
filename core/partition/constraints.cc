#include "core/partition/constraints.h"

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/base/disjoint_sets.h"
#include "core/base/errors.h"
#include "core/partition/fixed_parts.h"

namespace shardplan {
namespace {

// Disjoint sets of nodes, each led by its first.
class Ties {
 public:
  explicit Ties(const Graph& graph) : graph_(graph), sets_(graph.nodes.size()) {}

  // Ties `node` to the first node that was given with the same `first`.
  void Join(NodeId& first, NodeId node) {
    if (!first.valid()) first = node;
    const NodeId a = sets_.Leader(first);
    const NodeId b = sets_.Leader(node);
    sets_.Absorb(std::min(a, b), std::max(a, b));
  }

  // Numbered by first node, so not always in topological order.
  Units Groups() {
    Table<NodeId, UnitId> group_of(graph_.nodes.size());
    int32_t count = 0;
    for (const NodeId node : group_of.ids()) {
      const NodeId leader = sets_.Leader(node);
      group_of[node] = leader == node ? UnitId(count++) : group_of[leader];
    }
    return GroupNodes(graph_, std::move(group_of), count);
  }

 private:
  const Graph& graph_;
  DisjointSets<NodeId> sets_;
};

absl::Status TieWholeModules(const v1::PartitionRequest& request, const Graph& graph,
                             ModuleMatcher& matcher, Ties& ties) {
  Table<ModuleId, ModuleId> outermost_whole(graph.modules.size());
  for (int index = 0; index < request.keep_whole_size(); ++index) {
    ABSL_ASSIGN_OR_RETURN(
        const std::vector<ModuleId> matches,
        matcher.Match(request.keep_whole(index), absl::StrCat("keep_whole[", index, "]")));
    for (const ModuleId module : matches) outermost_whole[module] = module;
  }
  for (const ModuleId module : graph.modules.ids()) {
    if (module == ModuleTree::kRoot) continue;
    const ModuleId above = outermost_whole[graph.modules.parent(module)];
    if (above.valid()) outermost_whole[module] = above;
  }
  Table<ModuleId, NodeId> firsts(graph.modules.size());
  for (const NodeId node : graph.nodes.ids()) {
    const ModuleId own = graph.nodes[node].module;
    // A transformer's caller cannot name, and so cannot run, a part of one of its modules.
    const ModuleId whole =
        !outermost_whole[own].valid() && request.has_transformer() ? own : outermost_whole[own];
    if (whole.valid()) ties.Join(firsts[whole], node);
  }
  return absl::OkStatus();
}

void TieLabelsAndFixedParts(Problem& problem, Ties& ties) {
  absl::flat_hash_map<std::string_view, NodeId> first_by_label;
  Table<FixedId, NodeId> first_by_part(problem.fixed_parts.size());
  for (const NodeId node : problem.graph.nodes.ids()) {
    const std::string& label = problem.graph.nodes[node].source->colocation();
    if (!label.empty() && !problem.SharesDevices()) {
      ties.Join(first_by_label[label], node);
    } else if (!label.empty()) {
      const NodeId first = first_by_label.try_emplace(label, node).first->second;
      if (first != node) problem.colocated.emplace_back(first, node);
    }
    if (const FixedId fixed = problem.fixed_of[node]; fixed.valid()) {
      ties.Join(first_by_part[fixed], node);
    }
  }
}

// Tarjan's strongly connected components, numbered in topological order. Where `roots` is already
// such an order, the numbers follow it. Returns their count.
int32_t FindComponents(const Units& groups, const std::vector<UnitId>& roots,
                       Table<UnitId, UnitId>& components) {
  struct Frame {
    UnitId group;
    int32_t visit;
    size_t next_edge;
  };
  Table<UnitId, int32_t> lowest(groups.size(), -1);
  std::vector<UnitId> unassigned;
  std::vector<Frame> path;
  int32_t visits = 0;
  int32_t count = 0;
  const auto enter = [&](UnitId group) {
    lowest[group] = visits;
    path.push_back({.group = group, .visit = visits++, .next_edge = 0});
    unassigned.push_back(group);
  };
  for (const UnitId root : roots) {
    if (lowest[root] < 0) enter(root);
    while (!path.empty()) {
      const auto [group, visit, next_edge] = path.back();
      if (next_edge < groups.predecessors[group].size()) {
        const UnitId before = groups.predecessors[group][next_edge];
        if (lowest[before] < 0) {
          enter(before);
          continue;
        }
        if (!components[before].valid()) lowest[group] = std::min(lowest[group], lowest[before]);
        ++path.back().next_edge;
        continue;
      }
      path.pop_back();
      if (lowest[group] != visit) continue;
      for (; !components[group].valid(); unassigned.pop_back()) {
        components[unassigned.back()] = UnitId(count);
      }
      ++count;
    }
  }
  return count;
}

std::vector<UnitId> InOrder(const Units& groups) {
  std::vector<UnitId> all;
  for (const UnitId group : groups.ids()) all.push_back(group);
  return all;
}

Units WithoutCycles(const Graph& graph, const Units& groups, const std::vector<UnitId>& roots) {
  Table<UnitId, UnitId> components(groups.size());
  const int32_t count = FindComponents(groups, roots, components);
  return GroupUnits(graph, groups, components, count);
}

// Describes, edge by edge, a shortest path from one group to another that it reaches.
void DescribePath(const Graph& graph, const Units& groups, UnitId from, UnitId to,
                  std::vector<std::string>& edges) {
  Table<UnitId, std::pair<NodeId, NodeId>> onward(groups.size());
  std::vector<UnitId> queue = {to};
  for (size_t head = 0; !onward[from].first.valid(); ++head) {
    for (const NodeId reader : groups.nodes[queue[head]]) {
      for (const TensorId input : graph.inputs[reader]) {
        const NodeId writer = graph.tensors[input].writer;
        if (!writer.valid() || groups.of[writer] == to) continue;
        if (onward[groups.of[writer]].first.valid()) continue;
        onward[groups.of[writer]] = {writer, reader};
        queue.push_back(groups.of[writer]);
      }
    }
  }
  constexpr int kMaxEdges = 4;
  for (int shown = 0; from != to && shown < kMaxEdges; ++shown) {
    const auto [writer, reader] = onward[from];
    edges.push_back(absl::StrCat(Quoted(graph.nodes[writer].name), " feeds ",
                                 Quoted(graph.nodes[reader].name)));
    from = groups.of[reader];
  }
  if (from != to) edges.emplace_back("...");
}

absl::Status CheckFixedPartsAreApart(const Problem& problem, const Units& groups) {
  for (const UnitId unit : problem.units.ids()) {
    NodeId first;
    for (const NodeId node : problem.units.nodes[unit]) {
      if (!problem.fixed_of[node].valid()) continue;
      if (!first.valid()) first = node;
      if (problem.fixed_of[node] == problem.fixed_of[first]) continue;
      const std::string field = FixedField(problem.fixed_of[node]);
      const std::string other = FixedField(problem.fixed_of[first]);
      if (groups.of[node] == groups.of[first]) {
        return InvalidField(field, absl::StrCat("cannot be apart from ", other,
                                                ": a colocation label or a module kept whole has "
                                                "nodes in both"));
      }
      std::vector<std::string> edges;
      DescribePath(problem.graph, groups, groups.of[first], groups.of[node], edges);
      DescribePath(problem.graph, groups, groups.of[node], groups.of[first], edges);
      return InvalidField(
          field, absl::StrCat("forms a cycle with ", other, ": ", absl::StrJoin(edges, ", ")));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ReadConstraints(const v1::PartitionRequest& request, Problem& problem) {
  const Graph& graph = problem.graph;
  ModuleMatcher matcher(graph.modules);
  ABSL_RETURN_IF_ERROR(ReadFixedParts(request, matcher, problem));
  Ties ties(graph);
  ABSL_RETURN_IF_ERROR(TieWholeModules(request, graph, matcher, ties));
  TieLabelsAndFixedParts(problem, ties);
  Units groups = ties.Groups();

  // A whole split keeps the order that it was given in, as far as its data allows.
  const bool is_whole_split = std::ranges::all_of(problem.fixed_of, &FixedId::valid);
  if (groups.size() == graph.nodes.size() && !is_whole_split) {
    problem.units = std::move(groups);
    return absl::OkStatus();
  }
  std::vector<UnitId> roots = InOrder(groups);
  if (is_whole_split) {
    std::ranges::stable_sort(
        roots, {}, [&](UnitId group) { return problem.fixed_of[groups.nodes[group][0]]; });
  }
  problem.units = WithoutCycles(graph, groups, roots);
  if (is_whole_split) problem.units.Chain();
  return CheckFixedPartsAreApart(problem, groups);
}

std::optional<Problem> WithOnePartOnEachDevice(const Problem& shared) {
  std::optional<Problem> problem = shared;
  problem->max_parts_per_device = 1;
  if (shared.RunsInRounds()) problem->workload.schedule = PipelineSchedule::kOneFOneB;
  if (shared.colocated.empty()) return problem;
  problem->colocated.clear();
  Ties ties(shared.graph);
  for (const UnitId unit : shared.units.ids()) {
    NodeId first;
    for (const NodeId node : shared.units.nodes[unit]) ties.Join(first, node);
  }
  for (auto [first, node] : shared.colocated) ties.Join(first, node);
  const Units groups = ties.Groups();
  problem->units = WithoutCycles(shared.graph, groups, InOrder(groups));
  if (!CheckFixedPartsAreApart(*problem, groups).ok()) return std::nullopt;
  return problem;
}

}  // namespace shardplan
