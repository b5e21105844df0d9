// A model of MindSpore 2.2's GraphKernelCluster pass, given the same operator list as Partition.
// From the last node to the first, it gathers all that is fusable upstream, drops the producer side
// of every cycle, and merges the rest. It never looks at sizes.
#pragma once

#include <algorithm>
#include <numeric>
#include <set>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "core/model/graph.h"
#include "core/partition/fusion/operators.h"
#include "shardplan/v1/partition.pb.h"

namespace shardplan {

class KernelClusterBaseline {
 public:
  // The graph must list its nodes in a topological order. The op "getitem" selects from a tuple.
  explicit KernelClusterBaseline(const v1::PartitionRequest& request)
      : graph_(request.graph()),
        leaders_(graph_.nodes_size()),
        sizes_(graph_.nodes_size(), 1),
        inputs_(graph_.nodes_size()) {
    std::iota(leaders_.begin(), leaders_.end(), 0);
    const fusion::FusableOperators operators(request.fusion());
    for (int index = 0; index < graph_.nodes_size(); ++index) {
      const v1::Node& node = graph_.nodes(index);
      accepted_.push_back(operators.Contains(node.op()) || IsGetItem(index));
      for (const std::string& input : node.inputs()) {
        if (writers_.contains(input)) inputs_[index].push_back(writers_[input]);
      }
      for (const std::string& output : node.outputs()) writers_[output] = index;
    }
    for (int node = graph_.nodes_size() - 1; node >= 0; --node) {
      if (sizes_[ClusterOf(node)] == 1) Gather(node);
    }
  }

  // The index of its first node.
  int ClusterOf(int node) {
    while (leaders_[node] != node) node = leaders_[node] = leaders_[leaders_[node]];
    return node;
  }

  double CutBytes() {
    absl::flat_hash_map<std::string_view, std::set<int>> readers;
    for (int index = 0; index < graph_.nodes_size(); ++index) {
      for (const std::string& input : graph_.nodes(index).inputs()) {
        if (writers_.contains(input) && ClusterOf(writers_[input]) != ClusterOf(index)) {
          readers[input].insert(ClusterOf(index));
        }
      }
    }
    const Graph sized = *ReadGraph(graph_);
    double total = 0;
    for (const Tensor& tensor : sized.tensors) total += tensor.bytes * readers[tensor.name].size();
    return total;
  }

 private:
  using Set = absl::flat_hash_set<int>;

  bool IsGetItem(int node) const { return graph_.nodes(node).op() == "getitem"; }

  // Ascending.
  const std::vector<int>& InputsOf(int cluster) {
    std::vector<int>& inputs = inputs_[cluster];
    for (int& input : inputs) input = ClusterOf(input);
    std::erase(inputs, cluster);
    std::ranges::sort(inputs);
    inputs.erase(std::unique(inputs.begin(), inputs.end()), inputs.end());
    return inputs;
  }

  // Depth first towards producers, highest first. `visit` says whether to go on past a cluster.
  template <typename Visit>
  void Walk(int from, const Visit& visit) {
    Set seen;
    for (std::vector<int> stack = {from}; !stack.empty();) {
      const int cluster = stack.back();
      stack.pop_back();
      if (!seen.insert(cluster).second || !visit(cluster)) continue;
      const std::vector<int>& inputs = InputsOf(cluster);
      stack.append_range(inputs);
    }
  }

  void DropCycles(const std::vector<int>& order, Set& candidates) {
    Set clean;
    for (const int candidate : order) {
      if (!candidates.contains(candidate)) continue;
      std::vector<int> offenders;
      for (const int input : InputsOf(candidate)) {
        if (candidates.contains(input)) continue;
        const size_t known = offenders.size();
        std::vector<int> region;
        Walk(input, [&](int cluster) {
          if (clean.contains(cluster)) return false;
          (candidates.contains(cluster) ? offenders : region).push_back(cluster);
          return !candidates.contains(cluster);
        });
        if (offenders.size() == known) clean.insert(region.begin(), region.end());
      }
      for (const int offender : offenders) {
        Walk(offender, [&](int cluster) { return candidates.erase(cluster) > 0; });
      }
    }
  }

  void Gather(int node) {
    std::vector<int> order;
    Walk(node, [&](int cluster) {
      if (accepted_[cluster]) order.push_back(cluster);
      return accepted_[cluster] && sizes_[cluster] == 1;
    });
    if (order.size() < 2) return;
    std::ranges::reverse(order);
    Set candidates(order.begin(), order.end());
    DropCycles(order, candidates);
    std::ranges::sort(order);
    for (const int cluster : order) {
      if (!candidates.contains(cluster) || !IsGetItem(cluster)) continue;
      if (InputsOf(cluster).size() != 1) return;
      if (!candidates.contains(InputsOf(cluster)[0])) candidates.erase(cluster);
    }
    std::erase_if(order, [&](int cluster) { return !candidates.contains(cluster); });
    for (size_t index = 1; index < order.size(); ++index) {
      const int cluster = order[index];
      leaders_[cluster] = order[0];
      sizes_[order[0]] += sizes_[cluster];
      inputs_[order[0]].append_range(inputs_[cluster]);
    }
  }

  const v1::Graph& graph_;
  absl::flat_hash_map<std::string_view, int> writers_;
  std::vector<bool> accepted_;
  std::vector<int> leaders_;
  std::vector<int> sizes_;
  std::vector<std::vector<int>> inputs_;
};

}  // namespace shardplan
