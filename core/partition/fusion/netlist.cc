#include "core/partition/fusion/netlist.h"

#include <algorithm>
#include <functional>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_map.h"
#include "core/base/limits.h"
#include "core/partition/fusion/operators.h"

namespace shardplan::fusion {
namespace {

Table<UnitId, Bulk> WeighUnits(const Problem& problem, const v1::Fusion& goal, int max_nodes,
                               const Cancellation& cancellation) {
  const FusableOperators operators(goal);
  absl::flat_hash_map<std::string_view, bool> fusable;
  Table<UnitId, Bulk> bulks(problem.units.size());
  for (const NodeId node : problem.graph.nodes.ids()) {
    if (cancellation.cancelled()) break;
    const auto [entry, added] = fusable.try_emplace(problem.graph.nodes[node].source->op());
    if (added) entry->second = operators.Contains(entry->first);
    Bulk& bulk = bulks[problem.units.of[node]];
    if (++bulk.nodes > max_nodes || !entry->second) bulk.barriers = 1;
    if (problem.fixed_of[node].valid()) bulk.fixed_parts = 1;
  }
  return bulks;
}

Labels CountBarriers(const Netlist& netlist, const Lists<UnitId, UnitId>& neighbours,
                     IndexRange<UnitId> order) {
  Labels counts(netlist.units.size(), UnitId(0));
  for (const UnitId unit : order) {
    for (const UnitId other : neighbours[unit]) {
      counts[unit] =
          std::max(counts[unit], UnitId(counts[other].value() + netlist.bulks[other].barriers));
    }
  }
  return counts;
}

}  // namespace

Table<NetId, int32_t> Netlist::Cuts(const Labels& clusters) const {
  Table<NetId, int32_t> cuts(pins.size(), -1);
  Table<UnitId, NetId> last_nets(units.size());
  for (const NetId net : pins.ids()) {
    for (const UnitId pin : pins[net]) {
      if (std::exchange(last_nets[clusters[pin]], net) != net) ++cuts[net];
    }
  }
  return cuts;
}

double Netlist::CutBytes(const Table<NetId, int32_t>& cuts) const {
  double total = barrier_bytes;
  for (const NetId net : cuts.ids()) total += bytes[net] * cuts[net];
  return total;
}

absl::StatusOr<Netlist> ListNets(const Problem& problem, const v1::Fusion& goal,
                                 const Cancellation& cancellation) {
  const Graph& graph = problem.graph;
  Netlist netlist = {
      .units = problem.units,
      .max_nodes = goal.max_nodes() == 0 ? kUnlimited : std::min(kUnlimited, goal.max_nodes())};
  netlist.bulks = WeighUnits(problem, goal, netlist.max_nodes, cancellation);

  Lists<NetId, UnitId> unsorted;
  // Unlike a sort, filling this can stop at any point.
  absl::btree_map<double, std::vector<NetId>, std::greater<>> by_bytes;
  std::vector<UnitId> users;
  for (const TensorId id : graph.tensors.ids()) {
    if (cancellation.cancelled()) return absl::CancelledError();
    const Tensor& tensor = graph.tensors[id];
    if (!tensor.writer.valid()) continue;
    users = {problem.units.of[tensor.writer]};
    for (const NodeId reader : graph.readers[id]) users.push_back(problem.units.of[reader]);
    if (!std::ranges::is_sorted(users)) std::ranges::sort(users);
    users.erase(std::unique(users.begin(), users.end()), users.end());
    const auto barriers =
        std::erase_if(users, [&](UnitId unit) { return netlist.IsBarrier(unit); });
    netlist.barrier_bytes += tensor.bytes * static_cast<double>(barriers - (users.empty() ? 1 : 0));
    if (users.size() < 2) continue;
    by_bytes[tensor.bytes].emplace_back(unsorted.size());
    for (const UnitId user : users) unsorted.Add(user);
    unsorted.Close();
  }
  for (const auto& [bytes, nets] : by_bytes) {
    if (cancellation.cancelled()) return absl::CancelledError();
    for (const NetId net : nets) {
      netlist.bytes.Add(bytes);
      for (const UnitId pin : unsorted[net]) netlist.pins.Add(pin);
      netlist.pins.Close();
    }
  }
  return netlist;
}

Labels BarriersBefore(const Netlist& netlist) {
  return CountBarriers(netlist, netlist.units.predecessors, netlist.units.ids());
}

Labels BarriersAfter(const Netlist& netlist) {
  return CountBarriers(netlist, netlist.units.successors, netlist.units.ids().reversed());
}

}  // namespace shardplan::fusion
