// A device's peak memory, from a replay of one micro-batch through the nodes that it holds.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/base/index.h"
#include "core/cost/node_costs.h"
#include "core/cost/workload.h"
#include "core/model/graph.h"

namespace shardplan {

// Some nodes on one device, and the activations that enter and leave them.
struct PartView {
  std::span<const NodeId> nodes;  // In the order that they run in.
  std::span<const TensorId> received;
  std::span<const TensorId> sent;
};

// In bytes.
struct Footprint {
  double parameters = 0;  // With frozen weights, and the memory that profiles state.
  double gradients = 0;   // Of those that come late, the ones that exist at the peak.
  double optimizer = 0;
  double stash = 0;    // What a micro-batch keeps between its forward and backward passes.
  double running = 0;  // The peak of the micro-batch that is running, its own stash included.
  double buffers = 0;

  double Activations(int in_flight) const { return (in_flight - 1) * stash + running; }
  double Peak(int in_flight) const {
    return parameters + gradients + optimizer + Activations(in_flight) + buffers;
  }
};

// Whether a part that recomputes runs this node's forward pass twice.
inline bool IsRecomputed(const Node& node) { return node.has_backward && node.layer.valid(); }

// Calls `keep` with the storage of each tensor that the node keeps from the forward pass until the
// backward: what it saves, or if it is recomputed, what it reads from outside its layer.
template <typename Keep>
void ForEachKept(const Graph& graph, NodeId id, bool recompute, const Keep& keep) {
  const Node& node = graph.nodes[id];
  if (!recompute || !IsRecomputed(node)) {
    for (const TensorId tensor : graph.saved[id]) keep(graph.tensors[tensor].storage);
    return;
  }
  for (const TensorId tensor : graph.inputs[id]) {
    const TensorId storage = graph.tensors[tensor].storage;
    const NodeId writer = graph.tensors[storage].writer;
    if (writer.valid() && graph.nodes[writer].layer != node.layer) keep(storage);
  }
}

// While a node's backward kernel runs: a gradient for what it keeps beside tensors, and a fresh
// one for each weight, which is then added to the step's.
double BackwardScratchBytes(const Graph& graph, const Workload& workload, NodeId node);

// What the weights' gradients need while they are put off: the gradients of the outputs of the
// nodes that read trained weights, and where those are recomputed, the activations that they saved.
double DeferredBytes(const Graph& graph, const NodeCosts& costs, std::span<const NodeId> nodes,
                     bool recompute);

// Reusable scratch space for replays; each costs time in proportion to its part alone.
//
// A replay is monotone: leaving out nodes, or received or sent tensors, never raises the peak,
// with any number of micro-batches in flight that the workload allows. The searches' lower bounds
// rest on that.
class MemoryReplay {
 public:
  MemoryReplay(const Graph& graph, const Workload& workload);

  Footprint Run(const PartView& part, const NodeCosts& costs, bool recompute);

 private:
  // Steps count the part's forward passes from 0, then its backward passes.
  struct Storage {
    int32_t replay = 0;  // The rest holds only for this replay.
    int32_t last_forward_step = -1;
    int32_t last_kept_step = -1;
    int32_t recomputed_step = -1;
    int32_t last_recomputed_step = -1;
    int32_t first_gradient_step = -1;
  };

  Storage& Touch(TensorId tensor);
  void VisitNode(NodeId id, bool recompute, Footprint& footprint);
  void AddBoundary(const PartView& part, Footprint& footprint);
  void AddStorage(TensorId id, Footprint& footprint);
  void Hold(double bytes, int first_step, int last_step);
  int Backward(int forward_step) const { return last_step_ - forward_step; }

  const Graph& graph_;
  const Workload& workload_;
  int32_t replay_ = 0;
  int last_step_ = 0;
  Table<NodeId, int32_t> steps_;  // -1 outside the part.
  Table<ModuleId, int32_t> last_steps_of_layers_;
  Table<TensorId, Storage> storages_;
  std::vector<TensorId> touched_;
  std::vector<double> changes_;         // In the bytes held, at each step.
  std::vector<double> late_gradients_;  // The bytes that appear at each step.
};

}  // namespace shardplan
