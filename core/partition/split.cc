#include <algorithm>
#include <map>

#include "core/base/sort_unique.h"
#include "core/partition/evaluator.h"

namespace shardplan {

Split::Split(const Problem& problem, const Table<NodeId, PartId>& part_of, int part_count,
             MemoryReplay& replay)
    : problem_(problem), replay_(replay), contents_(part_count) {
  nodes_ = Lists<PartId, NodeId>::Collect(part_count, [&](const auto& emit) {
    for (const NodeId node : part_of.ids()) emit(part_of[node], node);
  });
  valid_ = CheckStructure(part_of);
  if (!valid_) return;
  loads_.reserve(part_count);
  FindCrossings(part_of);
  FindWeights();
  for (const auto& [a, b] : problem.colocated) {
    if (part_of[a] != part_of[b]) colocated_.emplace_back(part_of[a], part_of[b]);
  }
}

bool Split::CheckStructure(const Table<NodeId, PartId>& part_of) {
  if (problem_.parts != 0 && nodes_.size() != problem_.parts) return false;
  for (const PartId part : nodes_.ids()) {
    if (nodes_[part].empty()) return false;
  }
  const Units& units = problem_.units;
  for (const UnitId unit : units.ids()) {
    const PartId part = part_of[units.nodes[unit][0]];
    FixedId& fixed = contents_[part].fixed;
    for (const NodeId node : units.nodes[unit]) {
      if (part_of[node] != part) return false;
      if (!problem_.fixed_of[node].valid()) continue;
      if (fixed.valid() && fixed != problem_.fixed_of[node]) return false;
      fixed = problem_.fixed_of[node];
    }
    for (const UnitId before : units.predecessors[unit]) {
      if (part_of[units.nodes[before][0]] > part) return false;
    }
  }
  return true;
}

void Split::FindCrossings(const Table<NodeId, PartId>& part_of) {
  const Graph& graph = problem_.graph;
  for (const TensorId tensor : graph.tensors.ids()) {
    const NodeId writer = graph.tensors[tensor].writer;
    if (!writer.valid()) continue;
    std::vector<PartId> to;
    for (const NodeId reader : graph.readers[tensor]) {
      if (part_of[reader] != part_of[writer]) to.push_back(part_of[reader]);
    }
    if (to.empty()) continue;
    UnwindIfCancelled();
    SortUnique(to);
    contents_[part_of[writer]].sent.push_back(tensor);
    for (const PartId part : to) contents_[part].received.push_back(tensor);
    cut_bytes_ += graph.tensors[tensor].bytes * static_cast<double>(to.size());
    crossings_.push_back({.tensor = tensor, .from = part_of[writer], .to = std::move(to)});
  }
}

void Split::FindWeights() {
  if (!problem_.workload.training) return;
  const Graph& graph = problem_.graph;
  Table<TensorId, PartId> last_holder(graph.tensors.size());
  std::map<TensorId, TiedWeight> tied;
  for (const PartId part : nodes_.ids()) {
    for (const NodeId node : nodes_[part]) {
      for (const TensorId weight : graph.weights[node]) {
        const PartId earlier = std::exchange(last_holder[weight], part);
        if (earlier == part) continue;
        const Parameters trained = problem_.workload.Trained(graph.tensors[weight]);
        contents_[part].trained += trained;
        if (!earlier.valid()) continue;
        tied.try_emplace(weight, TiedWeight{.elements = trained.elements, .holders = {earlier}})
            .first->second.holders.push_back(part);
      }
    }
  }
  for (auto& entry : tied) tied_weights_.push_back(std::move(entry.second));
}

const Split::Crossing& Split::CrossingOf(TensorId tensor) const {
  UnwindIfCancelled();
  return *std::ranges::lower_bound(crossings_, tensor, {}, &Crossing::tensor);
}

Split::Load& Split::LoadOn(PartId part, DeviceId device) {
  UnwindIfCancelled();
  const ProcessorId processor = problem_.ProcessorOf(device);
  const auto [entry, added] = loads_.try_emplace({part.value(), processor.value()});
  Load& load = entry->second;
  if (!added) return load;
  for (const NodeId node : nodes_[part]) {
    const NodeCost& cost = problem_.costs[processor][node];
    load.supported &= cost.supported;
    load.seconds += cost.seconds();
    load.backward_seconds += cost.backward_seconds;
    if (IsRecomputed(problem_.graph.nodes[node])) load.recompute_seconds += cost.forward_seconds;
  }
  return load;
}

}  // namespace shardplan
