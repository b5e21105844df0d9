#include "core/partition/sharing/unit_graph.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "core/partition/pipeline/totals.h"

namespace shardplan::sharing {
namespace {

void Raise(double& figure, double value) { figure = std::max(figure, value); }

// Returns each tensor's net, if it has one.
Table<TensorId, NetId> AddNets(const Problem& problem, UnitGraph& result) {
  const Graph& graph = problem.graph;
  const auto users = Lists<TensorId, UnitId>::Collect(graph.tensors.size(), [&](const auto& emit) {
    Table<TensorId, UnitId> last_users(graph.tensors.size());
    for (const UnitId unit : problem.units.ids()) {
      for (const NodeId node : problem.units.nodes[unit]) {
        for (const auto tensors : {graph.outputs[node], graph.inputs[node], graph.weights[node]}) {
          for (const TensorId tensor : tensors) {
            if (std::exchange(last_users[tensor], unit) != unit) emit(tensor, unit);
          }
        }
      }
    }
  });
  Table<TensorId, NetId> net_of(graph.tensors.size());
  for (const TensorId id : graph.tensors.ids()) {
    const Tensor& tensor = graph.tensors[id];
    if (users[id].size() < (tensor.kind == TensorKind::kInput ? 1 : 2)) continue;
    const bool written = tensor.writer.valid();
    net_of[id] =
        result.nets.Add({.bytes = written ? tensor.bytes : 0,
                         .traffic = written ? problem.workload.Crossing(tensor) : Traffic(),
                         .is_written = written,
                         .is_weight = tensor.is_weight()});
    for (const UnitId unit : users[id]) result.pins.Add(unit);
    result.pins.Close();
  }
  result.nets_of = result.pins.Inverted(problem.units.size());
  return net_of;
}

// Raises the figures to those of the problem's graph.
void AddShape(const Problem& shape, const Measures& measures, const Table<TensorId, NetId>& net_of,
              UnitGraph& result) {
  const Graph& graph = shape.graph;
  const Workload& workload = shape.workload;
  for (const TensorId tensor : graph.tensors.ids()) {
    if (!net_of[tensor].valid()) continue;
    Net& net = result.nets[net_of[tensor]];
    Raise(net.held_bytes, net.is_weight ? workload.ResidentBytes(graph.tensors[tensor])
                                        : graph.tensors[tensor].bytes);
  }
  const TotalsTable totals = SumUnits(shape, measures, shape.units).totals;
  const bool is_largest = measures.least_resident_bytes > result.least_resident_bytes;
  Raise(result.least_resident_bytes, measures.least_resident_bytes);
  for (const ProcessorId processor : shape.costs.ids()) {
    Table<TensorId, bool> counted(graph.tensors.size());
    for (const UnitId unit : shape.units.ids().reversed()) {
      double resident = 0;
      double shared = 0;
      for (const NodeId node : shape.units.nodes[unit]) {
        const NodeCost& cost = shape.costs[processor][node];
        resident += cost.stated_bytes;
        for (const TensorId weight : graph.weights[node]) {
          if (cost.memory_is_stated || counted[weight]) continue;
          counted[weight] = true;
          (net_of[weight].valid() ? shared : resident) +=
              workload.ResidentBytes(graph.tensors[weight]);
        }
      }
      const ProcessorTotals& sums = totals.on(unit.value(), processor);
      const bool recomputes = shape.PolicyOf(result.fixed[unit]) != RecomputePolicy::kNever;
      UnitCost& cost = result.costs[processor][unit];
      Raise(cost.seconds, sums.unsupported > 0 ? kInfinity : sums.seconds);
      Raise(cost.resident_bytes, resident);
      if (is_largest) cost.floor_bytes = resident + shared;
      Raise(cost.stash_bytes,
            totals.training(unit.value(), processor).written_bytes[recomputes ? 1 : 0]);
      cost.holds_nets |= sums.estimated > 0;
      Raise(result.transient_bytes[unit], totals.common(unit.value()).transient_bytes +
                                              (recomputes ? measures.largest_layer_bytes : 0));
    }
  }
}

Problem AtShape(const Problem& problem, const Variant& variant) {
  Problem shape;
  shape.graph = variant.graph;
  shape.costs = variant.costs;
  shape.cluster = problem.cluster;
  shape.workload = problem.workload;
  shape.recompute = problem.recompute;
  shape.processor_of = problem.processor_of;
  shape.units = problem.units;
  shape.fixed_parts = problem.fixed_parts;
  shape.fixed_of = problem.fixed_of;
  return shape;
}

void AddBundles(const Problem& problem, UnitGraph& result) {
  const Units& units = problem.units;
  const auto mates = Lists<UnitId, UnitId>::Collect(units.size(), [&](const auto& emit) {
    for (const auto& [a, b] : problem.colocated) {
      emit(units.of[a], units.of[b]);
      emit(units.of[b], units.of[a]);
    }
  });
  result.bundle_of = Table<UnitId, BundleId>(units.size());
  std::vector<UnitId> members;
  for (const UnitId first : units.ids()) {
    if (result.bundle_of[first].valid()) continue;
    const BundleId bundle = result.bundle_of[first] = BundleId(result.bundles.size());
    members = {first};
    for (size_t next = 0; next < members.size(); ++next) {
      result.bundles.Add(members[next]);
      for (const UnitId mate : mates[members[next]]) {
        if (!std::exchange(result.bundle_of[mate], bundle).valid()) members.push_back(mate);
      }
    }
    result.bundles.Close();
    for (const ProcessorId processor : result.costs.ids()) {
      Table<UnitId, UnitCost>& costs = result.costs[processor];
      const auto runs = [&](UnitId unit) { return costs[unit].seconds < kInfinity; };
      if (std::ranges::all_of(members, runs)) continue;
      for (const UnitId unit : members) costs[unit].seconds = kInfinity;
    }
  }
}

}  // namespace

UnitGraph BuildUnitGraph(const Problem& problem, const Measures& measures) {
  const Units& units = problem.units;
  UnitGraph result;
  const Table<TensorId, NetId> net_of = AddNets(problem, result);
  result.costs = Table<ProcessorId, Table<UnitId, UnitCost>>(problem.costs.size(),
                                                             Table<UnitId, UnitCost>(units.size()));
  result.transient_bytes = Table<UnitId, double>(units.size());
  for (const UnitId unit : units.ids()) result.fixed.Add(problem.FixedIn(units.nodes[unit]));
  AddShape(problem, measures, net_of, result);
  for (const Variant& variant : problem.variants) {
    const Problem shape = AtShape(problem, variant);
    AddShape(shape, Measure(shape), net_of, result);
  }
  AddBundles(problem, result);
  return result;
}

}  // namespace shardplan::sharing
