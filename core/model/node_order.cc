#include "core/model/node_order.h"

#include <algorithm>
#include <cstddef>
#include <span>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "core/base/errors.h"

namespace shardplan {
namespace {

using Adjacency = Lists<ListedNode, ListedNode>;

// The number of nodes on the longest path that ends at each node; 0 on or behind a cycle.
Table<ListedNode, int> Depths(const Adjacency& predecessors, const Adjacency& successors) {
  Table<ListedNode, int> depths(predecessors.size());
  Table<ListedNode, int> waiting(predecessors.size());
  std::vector<ListedNode> ready;
  for (const ListedNode node : predecessors.ids()) {
    waiting[node] = static_cast<int>(predecessors[node].size());
    if (waiting[node] == 0) ready.push_back(node);
  }
  while (!ready.empty()) {
    const ListedNode node = ready.back();
    ready.pop_back();
    for (const ListedNode before : predecessors[node]) {
      depths[node] = std::max(depths[node], depths[before]);
    }
    ++depths[node];
    for (const ListedNode after : successors[node]) {
      if (--waiting[after] == 0) ready.push_back(after);
    }
  }
  return depths;
}

absl::Status CycleError(const v1::Graph& proto, const Adjacency& predecessors,
                        const Table<ListedNode, int>& depths, ListedNode stuck) {
  const auto stuck_predecessor = [&](ListedNode node) {
    return *std::ranges::find_if(predecessors[node],
                                 [&](ListedNode before) { return depths[before] == 0; });
  };
  Table<ListedNode, bool> seen(depths.size());
  for (; !seen[stuck]; stuck = stuck_predecessor(stuck)) seen[stuck] = true;

  constexpr int kMaxNamed = 8;
  std::string cycle = Quoted(proto.nodes(stuck.value()).name());
  ListedNode node = stuck;
  for (int named = 0; named == 0 || node != stuck; ++named) {
    if (named == kMaxNamed) {
      cycle += " <- ...";
      break;
    }
    node = stuck_predecessor(node);
    absl::StrAppend(&cycle, " <- ", Quoted(proto.nodes(node.value()).name()));
  }
  return InvalidField(absl::StrCat("graph.nodes[", stuck.value(), "].inputs"),
                      absl::StrCat("closes a cycle: ", cycle));
}

// Appends `sink` and those of its ancestors that are not yet placed, deepest branch first.
void AppendAncestors(ListedNode sink, const Adjacency& predecessors,
                     const Table<ListedNode, int>& depths, Table<ListedNode, bool>& placed,
                     std::vector<ListedNode>& order) {
  struct Visit {
    ListedNode node;
    bool expanded;
  };
  std::vector<Visit> stack = {{sink, false}};
  while (!stack.empty()) {
    const auto [node, expanded] = stack.back();
    if (placed[node] || expanded) {
      if (!placed[node]) order.push_back(node);
      placed[node] = true;
      stack.pop_back();
      continue;
    }
    stack.back().expanded = true;
    const auto first = std::ssize(stack);
    for (size_t index = predecessors[node].size(); index-- > 0;) {
      if (const ListedNode before = predecessors[node][index]; !placed[before]) {
        stack.push_back({before, false});
      }
    }
    if (std::ssize(stack) - first > 1) {
      std::stable_sort(stack.begin() + first, stack.end(), [&](const Visit& a, const Visit& b) {
        return depths[a.node] < depths[b.node];
      });
    }
  }
}

}  // namespace

absl::StatusOr<std::vector<ListedNode>> OrderNodes(const v1::Graph& proto, const ListedGraph& graph,
                                                   const Cancellation& cancellation) {
  const Adjacency& predecessors = graph.predecessors;
  const Adjacency successors = predecessors.Inverted(predecessors.size());
  const Table<ListedNode, int> depths = Depths(predecessors, successors);
  if (cancellation.cancelled()) return absl::CancelledError();
  std::vector<ListedNode> sinks;
  for (const ListedNode node : depths.ids()) {
    if (depths[node] == 0) return CycleError(proto, predecessors, depths, node);
    if (successors[node].empty()) sinks.push_back(node);
  }
  std::ranges::sort(sinks, {}, [&](ListedNode sink) {
    return std::pair<int, std::string_view>(-depths[sink], proto.nodes(sink.value()).name());
  });
  if (cancellation.cancelled()) return absl::CancelledError();

  std::vector<ListedNode> order;
  Table<ListedNode, bool> placed(depths.size());
  AppendAncestors(sinks[0], predecessors, depths, placed, order);
  if (sinks.size() == 1) return order;

  // The ancestors of each other sink go, as one group, behind the trunk node of this rank.
  const auto trunk_size = static_cast<int>(order.size());
  Table<ListedNode, int> ranks(depths.size(), -1);
  absl::flat_hash_map<std::string_view, int> module_ranks;
  for (int rank = 0; rank < trunk_size; ++rank) {
    if (cancellation.cancelled()) return absl::CancelledError();
    ranks[order[rank]] = rank;
    const std::string& module = proto.nodes(order[rank].value()).module();
    if (!module.empty()) module_ranks[module] = rank;
  }
  for (const ListedNode sink : std::span(sinks).subspan(1)) {
    if (cancellation.cancelled()) return absl::CancelledError();
    const size_t first = order.size();
    AppendAncestors(sink, predecessors, depths, placed, order);
    const auto group = std::span(order).subspan(first);
    int rank = -1;
    for (const ListedNode node : group) {
      for (const ListedNode before : predecessors[node]) rank = std::max(rank, ranks[before]);
    }
    if (rank < 0) {
      // Unconnected, like a batch norm's step counter: it belongs with its module.
      const auto found = module_ranks.find(proto.nodes(sink.value()).module());
      rank = found == module_ranks.end() ? trunk_size : found->second;
    }
    for (const ListedNode node : group) ranks[node] = rank;
  }
  std::ranges::stable_sort(order, {}, [&](ListedNode node) { return ranks[node]; });
  return order;
}

}  // namespace shardplan
