#include "core/partition/fusion/pieces.h"

#include <deque>
#include <utility>

namespace shardplan::fusion {
namespace {

// For each unit, the bytes that start to cross its cluster just after it, less those that end
// there.
Table<UnitId, double> CrossingChanges(const Netlist& netlist, const Labels& clusters) {
  Table<UnitId, double> changes(clusters.size());
  Table<UnitId, std::pair<NetId, UnitId>> last_pins(clusters.size());
  for (const NetId net : netlist.pins.ids()) {
    for (const UnitId pin : netlist.pins[net]) {
      const auto [last_net, last_pin] = std::exchange(last_pins[clusters[pin]], {net, pin});
      if (last_net != net) continue;
      changes[last_pin] += netlist.bytes[net];
      changes[pin] -= netlist.bytes[net];
    }
  }
  return changes;
}

}  // namespace

Labels SplitIntoPieces(const Netlist& netlist, const Labels& clusters,
                       const Cancellation& cancellation) {
  struct Start {
    size_t index;
    int32_t nodes_before;
    double bytes;  // The least that is cut up to here.
  };
  const Table<UnitId, double> changes = CrossingChanges(netlist, clusters);
  const auto members = Lists<UnitId, UnitId>::Collect(clusters.size(), [&](const auto& emit) {
    for (const UnitId unit : clusters.ids()) {
      if (!netlist.IsBarrier(unit)) emit(clusters[unit], unit);
    }
  });
  Labels pieces = clusters;
  Table<UnitId, size_t> best_starts(clusters.size());  // Of a piece that ends with each unit.
  std::deque<Start> starts;                            // Ascending in bytes.
  for (const UnitId cluster : members.ids()) {
    if (cancellation.cancelled()) break;
    const auto units = members[cluster];
    starts = {{.index = 0, .nodes_before = 0, .bytes = 0}};
    int32_t nodes = 0;
    double crossing = 0;
    for (size_t index = 0; index < units.size(); ++index) {
      nodes += netlist.bulks[units[index]].nodes;
      crossing += changes[units[index]];
      while (nodes - starts.front().nodes_before > netlist.max_nodes) starts.pop_front();
      best_starts[units[index]] = starts.front().index;
      const double bytes = starts.front().bytes + crossing;
      while (!starts.empty() && starts.back().bytes >= bytes) starts.pop_back();
      starts.push_back({.index = index + 1, .nodes_before = nodes, .bytes = bytes});
    }
    for (size_t end = units.size(); end > 0;) {
      const size_t start = best_starts[units[end - 1]];
      for (; end > start; --end) pieces[units[end - 1]] = units[start];
    }
  }
  return pieces;
}

}  // namespace shardplan::fusion
