#include "core/partition/fusion/netlist.h"

#include <algorithm>
#include <functional>
#include <map>
#include <set>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/status/status_macros.h"
#include "core/base/limits.h"
#include "core/base/sort_unique.h"
#include "core/partition/fusion/operators.h"

namespace shardplan::fusion {
namespace {

Table<UnitId, Bulk> WeighUnits(const Problem& problem, const Table<NodeId, bool>& fusable,
                               const Netlist& netlist, const Cancellation& cancellation) {
  std::map<std::set<std::string_view>, int32_t> kind_sets;
  Table<UnitId, Bulk> bulks(problem.units.size());
  for (const NodeId node : problem.graph.nodes.ids()) {
    if (cancellation.cancelled()) break;
    Bulk own = {.nodes = 1};
    if (const auto& kinds = problem.graph.nodes[node].source->device_kinds(); !kinds.empty()) {
      own.kinds =
          kind_sets.try_emplace({kinds.begin(), kinds.end()}, kind_sets.size() + 1).first->second;
    }
    Bulk& bulk = bulks[problem.units.of[node]];
    bulk += own;
    if (!fusable[node] || !netlist.Allows(bulk)) bulk.barriers = 1;
    if (problem.fixed_of[node].valid()) bulk.fixed_parts = 1;
  }
  return bulks;
}

Labels CountBarriers(const Netlist& netlist, const Lists<UnitId, UnitId>& neighbours,
                     IndexRange<UnitId> order, const Cancellation& cancellation) {
  Labels counts(netlist.units.size(), UnitId(0));
  for (const UnitId unit : order) {
    if (cancellation.cancelled()) break;
    for (const UnitId other : neighbours[unit]) {
      counts[unit] =
          std::max(counts[unit], UnitId(counts[other].value() + netlist.bulks[other].barriers));
    }
  }
  return counts;
}

}  // namespace

Table<NetId, int32_t> Netlist::Cuts(const Labels& clusters,
                                    const Cancellation& cancellation) const {
  Table<NetId, int32_t> cuts(pins.size(), -1);
  Table<UnitId, NetId> last_nets(units.size());
  for (const NetId net : pins.ids()) {
    if (cancellation.cancelled()) break;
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
                                 std::vector<std::string>& assumptions,
                                 const Cancellation& cancellation) {
  const Graph& graph = problem.graph;
  ABSL_ASSIGN_OR_RETURN(const auto fusable,
                        FindFusableNodes(graph, goal, assumptions, cancellation));
  Netlist netlist = {
      .units = problem.units,
      .max_nodes = goal.max_nodes() == 0 ? kUnlimited : std::min(kUnlimited, goal.max_nodes())};
  netlist.bulks = WeighUnits(problem, fusable, netlist, cancellation);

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
    SortUnique(users);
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

Labels BarriersBefore(const Netlist& netlist, const Cancellation& cancellation) {
  return CountBarriers(netlist, netlist.units.predecessors, netlist.units.ids(), cancellation);
}

Labels BarriersAfter(const Netlist& netlist, const Cancellation& cancellation) {
  return CountBarriers(netlist, netlist.units.successors, netlist.units.ids().reversed(),
                       cancellation);
}

}  // namespace shardplan::fusion
