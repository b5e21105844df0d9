#include "core/partition/pipeline/measures.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/cost/memory.h"

namespace shardplan {
namespace {

constexpr double kTotalWork = 0x1p50;

using Speeds = Table<ProcessorId, double>;

// The whole graph on its best processors, or if that is free, its shortest node that is not.
double TypicalSeconds(const Problem& problem) {
  double total = 0;
  double shortest = kInfinity;
  for (const NodeId node : problem.graph.nodes.ids()) {
    double least = kInfinity;
    for (const NodeCosts& costs : problem.costs) {
      if (!costs[node].supported) continue;
      least = std::min(least, costs[node].seconds());
      if (costs[node].seconds() > 0) shortest = std::min(shortest, costs[node].seconds());
    }
    total += least;
  }
  return total > 0 ? total : shortest;
}

// The least time that any plan spends on a node, on each processor.
class NodeSeconds {
 public:
  NodeSeconds(const Problem& problem, double ceiling)
      : problem_(problem),
        ceiling_(ceiling),
        always_recomputes_(problem.recompute == RecomputePolicy::kAlways &&
                           std::ranges::all_of(problem.fixed_parts, [](const FixedPart& part) {
                             return part.recompute == RecomputePolicy::kAlways;
                           })) {}

  double operator()(ProcessorId processor, NodeId node) const {
    const NodeCost& cost = problem_.costs[processor][node];
    if (!cost.supported) return kInfinity;
    const bool twice = always_recomputes_ && IsRecomputed(problem_.graph.nodes[node]);
    return std::min(ceiling_, cost.seconds() + (twice ? cost.forward_seconds : 0));
  }

  // The least of seconds x speed, and the processor that has it.
  std::pair<double, ProcessorId> Cheapest(const Speeds& speeds, NodeId node) const {
    std::pair<double, ProcessorId> best = {kInfinity, ProcessorId(0)};
    for (const ProcessorId processor : speeds.ids()) {
      best = std::min(best, {(*this)(processor, node) * speeds[processor], processor});
    }
    return best;
  }

 private:
  const Problem& problem_;
  const double ceiling_;
  const bool always_recomputes_;
};

// Any positive speeds give a valid bound: total work over total speed. These make it high, by a
// short ascent on the dual of sharing divisible nodes among the processors.
Speeds ChooseSpeeds(const Problem& problem, const NodeSeconds& seconds, double typical) {
  const int processors = problem.costs.size();
  Speeds speeds(processors, 1);
  if (processors == 1) return speeds;
  Table<ProcessorId, double> counts(processors);
  for (const DeviceId device : problem.cluster.AvailableDevices()) {
    ++counts[problem.ProcessorOf(device)];
  }
  for (const ProcessorId processor : speeds.ids()) {
    double total = 0;
    for (const NodeCost& cost : problem.costs[processor])
      total += std::min(cost.seconds(), 10 * typical);
    if (total > 1e-30) speeds[processor] = 1 / total;
  }

  constexpr int kSampledCosts = 8192;
  constexpr int kRounds = 24;
  const int stride =
      static_cast<int>(int64_t{processors} * problem.graph.nodes.size() / kSampledCosts) | 1;
  Speeds best = speeds;
  double best_bound = 0;
  double step = 1;
  for (int round = 0; round < kRounds; ++round) {
    Table<ProcessorId, double> loads(processors);
    double work = 0;
    for (int node = 0; node < problem.graph.nodes.size(); node += stride) {
      const auto [own_work, processor] = seconds.Cheapest(speeds, NodeId(node));
      work += own_work;
      loads[processor] += seconds(processor, NodeId(node)) / counts[processor];
    }
    double capacity = 0;
    for (const ProcessorId processor : speeds.ids()) {
      capacity += counts[processor] * speeds[processor];
    }
    const double bound = work / capacity;
    if (bound > best_bound) {
      best_bound = bound;
      best = speeds;
    }
    for (const ProcessorId processor : speeds.ids()) {
      if (loads[processor] > bound) speeds[processor] *= 1 + step;
    }
    step *= 0.8;
  }
  return best;
}

void MeasureTime(const Problem& problem, Measures& measures) {
  const Graph& graph = problem.graph;
  const double typical = TypicalSeconds(problem);
  measures.ceiling_seconds = 1e5 * typical;
  const NodeSeconds seconds(problem, measures.ceiling_seconds);
  const Speeds unit_speeds(problem.costs.size(), 1);
  measures.speeds = ChooseSpeeds(problem, seconds, typical);
  measures.work = measures.least_seconds = Table<NodeId, double>(graph.nodes.size());
  double total = 0;
  for (const NodeId node : graph.nodes.ids()) {
    total += measures.work[node] = seconds.Cheapest(measures.speeds, node).first;
    measures.total_least_seconds += measures.least_seconds[node] =
        seconds.Cheapest(unit_speeds, node).first;
    double backward = 0;
    for (const NodeCosts& costs : problem.costs) {
      backward = std::max(backward, costs[node].backward_seconds);
    }
    measures.most_backward_seconds += backward;
  }
  const double scale = total > 1e-100 ? kTotalWork / total : 1;
  for (const ProcessorId processor : measures.speeds.ids()) measures.speeds[processor] *= scale;
  for (const NodeId node : graph.nodes.ids()) {
    measures.total_work += measures.work[node] = std::floor(measures.work[node] * scale);
  }
  for (const UnitId unit : problem.units.ids()) {
    double least = kInfinity;
    for (const ProcessorId processor : problem.costs.ids()) {
      double sum = 0;
      for (const NodeId node : problem.units.nodes[unit]) sum += seconds(processor, node);
      least = std::min(least, sum);
    }
    measures.slowest_unit_seconds = std::max(measures.slowest_unit_seconds, least);
  }
}

void MeasureMemory(const Problem& problem, Measures& measures) {
  const Graph& graph = problem.graph;
  const Workload& workload = problem.workload;
  const NodeId last(graph.nodes.size() - 1);
  Table<TensorId, NodeId> last_uses(graph.tensors.size());
  for (const TensorId id : graph.tensors.ids()) {
    const Tensor& tensor = graph.tensors[id];
    const NodeId use = graph.readers[id].empty() ? tensor.writer : graph.readers[id].back();
    last_uses[tensor.storage] = std::max(last_uses[tensor.storage], tensor.is_output ? last : use);
    if (tensor.kind == TensorKind::kInput) measures.input_bytes += tensor.bytes;
    if (!tensor.is_weight()) continue;
    const Parameters trained = workload.Trained(tensor);
    measures.trained += trained;
    if (trained.elements > measures.largest_trained.elements) measures.largest_trained = trained;
  }
  Table<NodeId, double> freed(graph.nodes.size());
  Table<ModuleId, double> layer_bytes(graph.modules.size());
  measures.transient_bytes = Table<NodeId, double>(graph.nodes.size());
  double live = 0;
  for (const NodeId id : graph.nodes.ids()) {
    for (const TensorId output : graph.outputs[id]) {
      if (graph.tensors[output].storage != output) continue;
      live += graph.tensors[output].bytes;
      freed[last_uses[output]] += graph.tensors[output].bytes;
    }
    double& transient = measures.transient_bytes[id] = live;
    if (const Node& node = graph.nodes[id]; workload.training) {
      // Each live tensor may have a gradient as well.
      transient += live + BackwardScratchBytes(graph, workload, id);
      double saved = node.saved_extra_bytes;
      for (const TensorId tensor : graph.saved[id]) {
        const Tensor& storage = graph.tensors[graph.tensors[tensor].storage];
        if (storage.writer.valid()) saved += storage.bytes;
      }
      if (node.layer.valid()) layer_bytes[node.layer] += saved;
    }
    live -= freed[id];
  }
  measures.largest_layer_bytes = std::ranges::max(layer_bytes);
}

double LeastResidentBytes(const Problem& problem) {
  const Graph& graph = problem.graph;
  Table<TensorId, bool> counted(graph.tensors.size());
  double total = 0;
  for (const NodeId node : graph.nodes.ids()) {
    double stated = kInfinity;
    bool always_estimated = true;
    for (const NodeCosts& costs : problem.costs) {
      if (!costs[node].supported) continue;
      stated = std::min(stated, costs[node].stated_bytes);
      always_estimated &= !costs[node].memory_is_stated;
    }
    total += stated;
    for (const TensorId weight : graph.weights[node]) {
      if (!always_estimated || counted[weight]) continue;
      counted[weight] = true;
      total += problem.workload.ResidentBytes(graph.tensors[weight]);
    }
  }
  return total;
}

}  // namespace

Measures Measure(const Problem& problem) {
  Measures measures;
  MeasureTime(problem, measures);
  MeasureMemory(problem, measures);
  measures.least_resident_bytes = LeastResidentBytes(problem);
  return measures;
}

}  // namespace shardplan
