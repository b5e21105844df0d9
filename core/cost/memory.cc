#include "core/cost/memory.h"

#include <algorithm>
#include <set>

namespace shardplan {

double BackwardScratchBytes(const Graph& graph, const Workload& workload, NodeId node) {
  double bytes = graph.nodes[node].saved_extra_bytes;
  for (const TensorId weight : graph.weights[node]) {
    const Tensor& tensor = graph.tensors[weight];
    const Parameters trained = workload.Trained(tensor);
    // A late gradient is the fresh one, unless another node adds to it.
    const bool kept = workload.GradientComesLate(tensor) && graph.readers[weight].size() == 1;
    bytes += trained.bytes - (kept ? trained.elements * workload.gradient_bytes : 0);
  }
  return bytes;
}

double DeferredBytes(const Graph& graph, const NodeCosts& costs, std::span<const NodeId> nodes,
                     bool recompute) {
  double bytes = 0;
  std::set<TensorId> saved;
  for (const NodeId node : nodes) {
    if (costs[node].memory_is_stated || !Trains(graph, node)) continue;
    for (const TensorId output : graph.outputs[node]) bytes += graph.tensors[output].bytes;
    if (!recompute || !IsRecomputed(graph.nodes[node])) continue;
    for (const TensorId tensor : graph.saved[node]) {
      const TensorId storage = graph.tensors[tensor].storage;
      if (graph.tensors[storage].writer.valid() && saved.insert(storage).second)
        bytes += graph.tensors[storage].bytes;
    }
  }
  return bytes;
}

MemoryReplay::MemoryReplay(const Graph& graph, const Workload& workload)
    : graph_(graph),
      workload_(workload),
      steps_(graph.nodes.size(), -1),
      last_steps_of_layers_(graph.modules.size()),
      storages_(graph.tensors.size()) {}

Footprint MemoryReplay::Run(const PartView& part, const NodeCosts& costs, bool recompute) {
  ++replay_;
  touched_.clear();
  last_step_ = 2 * static_cast<int>(part.nodes.size()) - 1;
  changes_.assign(last_step_ + 2, 0);
  late_gradients_.assign(last_step_ + 2, 0);
  int step = 0;
  for (const NodeId node : part.nodes) {
    if (const ModuleId layer = graph_.nodes[node].layer; layer.valid()) {
      last_steps_of_layers_[layer] = step;
    }
    steps_[node] = step++;
  }

  Footprint footprint;
  for (const NodeId node : part.nodes) {
    if (costs[node].memory_is_stated) {
      footprint.parameters += costs[node].stated_bytes;
    } else {
      VisitNode(node, recompute, footprint);
    }
  }
  AddBoundary(part, footprint);
  for (const TensorId tensor : touched_) AddStorage(tensor, footprint);

  double held = 0;
  double late = 0;
  double late_at_peak = 0;
  for (int at = 0; at <= last_step_; ++at) {
    held += changes_[at];
    late += late_gradients_[at];
    if (held + late <= footprint.running + late_at_peak) continue;
    footprint.running = held;
    late_at_peak = late;
  }
  footprint.gradients += late_at_peak;
  for (const NodeId node : part.nodes) steps_[node] = -1;
  return footprint;
}

MemoryReplay::Storage& MemoryReplay::Touch(TensorId tensor) {
  Storage& storage = storages_[tensor];
  if (storage.replay != replay_) {
    storage = {.replay = replay_};
    touched_.push_back(tensor);
  }
  return storage;
}

void MemoryReplay::VisitNode(NodeId id, bool recompute, Footprint& footprint) {
  const Node& node = graph_.nodes[id];
  const int step = steps_[id];
  const int backward = Backward(step);
  for (const TensorId input : graph_.inputs[id]) {
    const Tensor& tensor = graph_.tensors[input];
    Touch(input);
    Storage& storage = Touch(tensor.storage);
    storage.last_forward_step = std::max(storage.last_forward_step, step);
    if (tensor.has_gradient) storage.first_gradient_step = backward;
  }
  for (const TensorId output : graph_.outputs[id]) {
    const Tensor& tensor = graph_.tensors[output];
    Touch(output);
    Storage& storage = Touch(tensor.storage);
    storage.last_forward_step =
        std::max(storage.last_forward_step, tensor.is_output ? last_step_ / 2 : step);
  }
  if (!workload_.training) return;

  const bool recomputed = recompute && IsRecomputed(node);
  const int layer_begins = recomputed ? Backward(last_steps_of_layers_[node.layer]) : 0;
  ForEachKept(graph_, id, recompute, [&](TensorId tensor) {
    Storage& storage = Touch(tensor);
    storage.last_kept_step = std::max(storage.last_kept_step, backward);
  });
  const double extra = node.saved_extra_bytes;
  if (recomputed) {
    for (const TensorId tensor : graph_.saved[id]) {
      Storage& storage = Touch(graph_.tensors[tensor].storage);
      storage.recomputed_step = layer_begins;
      storage.last_recomputed_step = std::max(storage.last_recomputed_step, backward);
    }
    Hold(extra, layer_begins, backward);
  } else {
    Hold(extra, step, backward);
    footprint.stash += extra;
  }
  Hold(BackwardScratchBytes(graph_, workload_, id), backward, backward);
}

// A tensor that only nodes with stated memory use is untouched: their figures include it.
void MemoryReplay::AddBoundary(const PartView& part, Footprint& footprint) {
  const auto gradient_bytes = [&](const Tensor& tensor) {
    return workload_.training && tensor.has_gradient ? tensor.bytes : 0;
  };
  for (const TensorId id : part.received) {
    if (storages_[id].replay != replay_) continue;
    const Tensor& tensor = graph_.tensors[id];
    if (workload_.training) {
      footprint.stash += tensor.bytes;
      Hold(tensor.bytes, 0, last_step_);
      footprint.buffers += gradient_bytes(tensor);
    } else {
      footprint.buffers += tensor.bytes;
    }
  }
  for (const TensorId id : part.sent) {
    if (storages_[id].replay != replay_) continue;
    Touch(graph_.tensors[id].storage).last_forward_step = last_step_ / 2;
    footprint.buffers += gradient_bytes(graph_.tensors[id]);
  }
}

void MemoryReplay::AddStorage(TensorId id, Footprint& footprint) {
  const Tensor& tensor = graph_.tensors[id];
  if (tensor.is_weight()) {
    const double elements = workload_.Trained(tensor).elements;
    footprint.parameters += tensor.bytes;
    const int first = storages_[id].first_gradient_step;
    (workload_.GradientComesLate(tensor) && first >= 0 ? late_gradients_[first]
                                                       : footprint.gradients) +=
        elements * workload_.gradient_bytes;
    footprint.optimizer += elements * workload_.state_bytes;
    return;
  }
  if (tensor.kind == TensorKind::kInput) {
    Hold(tensor.bytes, 0, last_step_);
    if (workload_.training) footprint.stash += tensor.bytes;
    return;
  }
  const int written = steps_[tensor.writer];
  if (tensor.storage != id || written < 0) return;

  const Storage& storage = storages_[id];
  if (storage.last_kept_step >= 0) {
    footprint.stash += tensor.bytes;
    Hold(tensor.bytes, written, std::max(storage.last_kept_step, storage.last_recomputed_step));
  } else {
    Hold(tensor.bytes, written, storage.last_forward_step);
    if (storage.recomputed_step >= 0) {
      Hold(tensor.bytes, storage.recomputed_step, storage.last_recomputed_step);
    }
  }
  if (workload_.training && tensor.has_gradient) {
    const int first = tensor.is_output ? Backward(last_step_ / 2) : storage.first_gradient_step;
    if (first >= 0) Hold(tensor.bytes, first, Backward(written));
  }
}

void MemoryReplay::Hold(double bytes, int first_step, int last_step) {
  changes_[first_step] += bytes;
  changes_[last_step + 1] -= bytes;
}

}  // namespace shardplan
