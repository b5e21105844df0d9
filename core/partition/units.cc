#include "core/partition/units.h"

#include <algorithm>
#include <utility>

namespace shardplan {

bool Units::IsChain() const {
  for (int32_t unit = 1; unit < size(); ++unit) {
    const auto before = predecessors[UnitId(unit)];
    if (!std::ranges::contains(before, UnitId(unit - 1))) return false;
  }
  return true;
}

void Units::Chain() {
  predecessors = {};
  for (const UnitId unit : ids()) {
    if (unit.value() > 0) predecessors.Add(UnitId(unit.value() - 1));
    predecessors.Close();
  }
  successors = predecessors.Inverted(size());
}

Units GroupNodes(const Graph& graph, Table<NodeId, UnitId> unit_of, int32_t unit_count) {
  Units units;
  units.of = std::move(unit_of);
  units.nodes = Lists<UnitId, NodeId>::Collect(unit_count, [&](const auto& emit) {
    for (const NodeId node : graph.nodes.ids()) {
      if (units.of[node].valid()) emit(units.of[node], node);
    }
  });
  Table<UnitId, UnitId> last_successor(unit_count);
  for (const UnitId unit : units.ids()) {
    for (const NodeId node : units.nodes[unit]) {
      for (const TensorId input : graph.inputs[node]) {
        const NodeId writer = graph.tensors[input].writer;
        const UnitId before = writer.valid() ? units.of[writer] : UnitId();
        if (!before.valid() || before == unit) continue;
        if (std::exchange(last_successor[before], unit) != unit) units.predecessors.Add(before);
      }
    }
    units.predecessors.Close();
  }
  units.successors = units.predecessors.Inverted(unit_count);
  return units;
}

Units GroupUnits(const Graph& graph, const Units& units, const Table<UnitId, UnitId>& new_units,
                 int32_t unit_count) {
  Table<NodeId, UnitId> unit_of(graph.nodes.size());
  for (const NodeId node : graph.nodes.ids()) unit_of[node] = new_units[units.of[node]];
  return GroupNodes(graph, std::move(unit_of), unit_count);
}

}  // namespace shardplan
