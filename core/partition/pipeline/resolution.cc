#include "core/partition/pipeline/resolution.h"

#include <algorithm>
#include <cstddef>
#include <functional>
#include <utility>
#include <vector>

#include "core/base/sort_unique.h"
#include "core/partition/pipeline/cut_walk.h"

namespace shardplan {
namespace {

Table<UnitId, double> UnitWork(const Units& units, const Measures& measures) {
  Table<UnitId, double> work(units.size());
  for (const NodeId node : units.of.ids()) work[units.of[node]] += measures.work[node];
  return work;
}

// A search must see where each fixed part is.
Landmarks FixedUnits(const Problem& problem) {
  Landmarks fixed(problem.units.size());
  for (const NodeId node : problem.fixed_of.ids()) {
    if (problem.fixed_of[node].valid()) fixed[problem.units.of[node]] = true;
  }
  return fixed;
}

Resolution AllLandmarks(Units units, bool bounds) {
  const int32_t count = units.size();
  return {.units = std::move(units),
          .is_landmark = Table<UnitId, bool>(count, true),
          .relaxed = false,
          .bounds = bounds,
          .guides = {}};
}

// The bytes that cross just after each unit in their order. Where the processors that support a
// unit change, a cut may be needed, so there it is negative.
Table<UnitId, double> CutPrices(const Problem& problem) {
  const Graph& graph = problem.graph;
  const Units& units = problem.units;
  Table<UnitId, double> changes(units.size());
  for (const TensorId id : graph.tensors.ids()) {
    const Tensor& tensor = graph.tensors[id];
    if (!tensor.writer.valid()) continue;
    UnitId last = units.of[tensor.writer];
    for (const NodeId reader : graph.readers[id]) last = std::max(last, units.of[reader]);
    if (last == units.of[tensor.writer]) continue;
    changes[units.of[tensor.writer]] += problem.workload.Crossing(tensor).bytes;
    changes[last] -= problem.workload.Crossing(tensor).bytes;
  }
  Table<UnitId, double> prices(units.size());
  double crossing = 0;
  for (const UnitId unit : units.ids()) {
    prices[unit] = crossing += changes[unit];
    if (unit.value() + 1 == units.size()) break;
    const NodeId before = units.nodes[unit].back();
    const NodeId after = units.nodes[UnitId(unit.value() + 1)].front();
    for (const NodeCosts& costs : problem.costs) {
      if (costs[before].supported != costs[after].supported) prices[unit] = -1;
    }
  }
  return prices;
}

// The number of activations that cross a cut in the units' order, on average.
double MeanWidth(const Problem& problem) {
  const Graph& graph = problem.graph;
  double spans = 0;
  for (const TensorId id : graph.tensors.ids()) {
    if (!graph.tensors[id].writer.valid() || graph.readers[id].empty()) continue;
    spans += graph.readers[id].back().value() - graph.tensors[id].writer.value();
  }
  return spans / graph.nodes.size();
}

// Each unit's share of the graph, by work, weights and count, so that none of them is left coarse.
Table<UnitId, double> UnitShares(const Problem& problem, const Measures& measures) {
  const Units& units = problem.units;
  Table<UnitId, double> bytes(units.size());
  double total_bytes = 1;
  for (const NodeId node : units.of.ids()) {
    double own = problem.costs[ProcessorId(0)][node].stated_bytes;
    for (const TensorId weight : problem.graph.weights[node]) {
      own += problem.graph.tensors[weight].bytes;
    }
    bytes[units.of[node]] += own;
    total_bytes += own;
  }
  Table<UnitId, double> shares = UnitWork(units, measures);
  for (const UnitId unit : units.ids()) {
    shares[unit] = 0.6 * shares[unit] / (measures.total_work + 1) +
                   0.1 * bytes[unit] / total_bytes + 0.3 / units.size();
  }
  return shares;
}

// The heaviest path, and for each other unit the number of the path's units that it runs beside.
Table<UnitId, int> SpansBesideHeaviestPath(const Units& units, const Table<UnitId, double>& work,
                                           Landmarks& on_path) {
  Table<UnitId, double> lengths(units.size());
  Table<UnitId, UnitId> previous(units.size());
  UnitId end(0);
  for (const UnitId unit : units.ids()) {
    for (const UnitId before : units.predecessors[unit]) {
      if (lengths[before] <= lengths[unit]) continue;
      lengths[unit] = lengths[before];
      previous[unit] = before;
    }
    lengths[unit] += work[unit] + 1;
    if (lengths[unit] > lengths[end]) end = unit;
  }
  int path_size = 0;
  for (UnitId unit = end; unit.valid(); unit = previous[unit], ++path_size) on_path[unit] = true;

  // The path's units among each unit's ancestors, then among its descendants, itself included.
  Table<UnitId, int> above(units.size());
  Table<UnitId, int> below(units.size());
  Table<UnitId, int> spans(units.size());
  for (const UnitId unit : units.ids()) {
    for (const UnitId other : units.predecessors[unit]) {
      above[unit] = std::max(above[unit], above[other]);
    }
    above[unit] += on_path[unit] ? 1 : 0;
  }
  for (const UnitId unit : units.ids().reversed()) {
    for (const UnitId other : units.successors[unit]) {
      below[unit] = std::max(below[unit], below[other]);
    }
    below[unit] += on_path[unit] ? 1 : 0;
    spans[unit] = on_path[unit] ? 0 : path_size - above[unit] - below[unit];
  }
  return spans;
}

// Which units a relaxation keeps: landmarks, and those that lie between two nearby ones.
Table<UnitId, bool> AnchoredUnits(const Units& units, const Table<UnitId, int>& spans,
                                  const Landmarks& landmarks) {
  constexpr int kMaxSpan = 64;
  const auto reached = [&](const Lists<UnitId, UnitId>& neighbours, IndexRange<UnitId> order) {
    Table<UnitId, bool> marks(units.size());
    for (const UnitId unit : order) {
      marks[unit] = landmarks[unit] ||
                    (spans[unit] <= kMaxSpan &&
                     std::ranges::any_of(neighbours[unit],
                                         [&](UnitId other) -> bool { return marks[other]; }));
    }
    return marks;
  };
  const Table<UnitId, bool> has_ancestor = reached(units.predecessors, units.ids());
  Table<UnitId, bool> anchored = reached(units.successors, units.ids().reversed());
  for (const UnitId unit : units.ids()) anchored[unit] = anchored[unit] && has_ancestor[unit];
  return anchored;
}

// The landmark that each unit joins: the first that needs it, or for a dead end the last that it
// needs. That keeps the landmarks' order topological.
Table<UnitId, UnitId> Hosts(const Units& units, const Landmarks& landmarks) {
  Table<UnitId, UnitId> hosts(units.size());
  UnitId nearest;
  for (const UnitId unit : units.ids().reversed()) {
    if (landmarks[unit]) {
      nearest = hosts[unit] = unit;
      continue;
    }
    for (const UnitId after : units.successors[unit]) {
      if (!hosts[after].valid()) continue;
      hosts[unit] = hosts[unit].valid() ? std::min(hosts[unit], hosts[after]) : hosts[after];
    }
  }
  for (const UnitId unit : units.ids()) {
    if (landmarks[unit]) nearest = unit;
    if (hosts[unit].valid()) continue;
    for (const UnitId before : units.predecessors[unit]) {
      hosts[unit] = std::max(hosts[unit], hosts[before]);
    }
    if (!hosts[unit].valid()) hosts[unit] = nearest;
  }
  return hosts;
}

}  // namespace

std::optional<int> CountCuts(const Resolution& resolution, int max_cuts, Budget& budget) {
  return CountCuts(resolution.units, resolution.is_landmark, nullptr, max_cuts, budget);
}

Resolution ChainResolution(const Problem& problem, const Measures& measures, int max_cuts) {
  const Units& units = problem.units;
  // Each cut lists what crosses it, so a wide graph gets fewer.
  constexpr double kMaxCrossings = 2e6;
  constexpr double kFewestCuts = 32;
  max_cuts = static_cast<int>(
      std::min<double>(max_cuts, std::max(kFewestCuts, kMaxCrossings / (1 + MeanWidth(problem)))));
  Table<UnitId, bool> ends_run(units.size(), true);
  if (units.size() > max_cuts) {
    ends_run = FixedUnits(problem);
    const Table<UnitId, double> prices = CutPrices(problem);
    const Table<UnitId, double> shares = UnitShares(problem, measures);
    UnitId cheapest;
    double covered = 0;
    for (const UnitId unit : units.ids()) {
      // A unit too large for the stretch under way starts the next, so both its ends can be cut.
      covered += shares[unit];
      if (cheapest.valid() && covered * max_cuts >= 1) {
        ends_run[std::exchange(cheapest, UnitId())] = true;
        covered = 0;
      }
      if (!cheapest.valid() || prices[unit] < prices[cheapest]) cheapest = unit;
    }
    ends_run[cheapest] = ends_run[UnitId(units.size() - 1)] = true;
  }
  Table<UnitId, UnitId> runs(units.size());
  int32_t count = 0;
  for (const UnitId unit : units.ids()) {
    runs[unit] = UnitId(count);
    if (ends_run[unit]) ++count;
  }
  Units chain = GroupUnits(problem.graph, units, runs, count);
  chain.Chain();
  return AllLandmarks(std::move(chain), count == units.size() && units.IsChain());
}

Resolution Restriction(const Problem& problem, const Landmarks& landmarks) {
  const auto count = static_cast<int32_t>(std::count(landmarks.begin(), landmarks.end(), true));
  if (count == problem.units.size()) return AllLandmarks(problem.units, true);
  Table<UnitId, UnitId> groups = Hosts(problem.units, landmarks);
  Table<UnitId, UnitId> ranks(groups.size());
  int32_t rank = 0;
  for (const UnitId unit : groups.ids()) {
    if (landmarks[unit]) ranks[unit] = UnitId(rank++);
  }
  for (const UnitId unit : groups.ids()) groups[unit] = ranks[groups[unit]];
  return AllLandmarks(GroupUnits(problem.graph, problem.units, groups, count), false);
}

Resolution Relaxation(const Problem& problem, const Measures& measures,
                      const Landmarks& landmarks) {
  const Units& units = problem.units;
  Landmarks on_path(units.size());
  const Table<UnitId, bool> kept = AnchoredUnits(
      units, SpansBesideHeaviestPath(units, UnitWork(units, measures), on_path), landmarks);
  Resolution resolution;
  resolution.relaxed = resolution.bounds = true;
  const Table<UnitId, UnitId> hosts = Hosts(units, landmarks);
  for (const UnitId unit : units.of) resolution.guides.Add(units.nodes[hosts[unit]][0]);
  Table<UnitId, UnitId> renumbered(units.size());
  for (const UnitId unit : units.ids()) {
    if (kept[unit]) renumbered[unit] = resolution.is_landmark.Add(landmarks[unit]);
  }
  resolution.units = GroupUnits(problem.graph, units, renumbered, resolution.is_landmark.size());
  return resolution;
}

Landmarks AllButFreeLeaves(const Problem& problem, const Measures& measures) {
  const Units& units = problem.units;
  const Table<UnitId, double> work = UnitWork(units, measures);
  Landmarks landmarks = FixedUnits(problem);
  // Leaves are peeled from the sources on, then from the sinks back, so that chains of them go.
  Table<UnitId, bool> peeled(units.size());
  const auto remaining = [&](std::span<const UnitId> neighbours) {
    return std::ranges::count_if(neighbours, [&](UnitId other) { return !peeled[other]; });
  };
  const auto peel = [&](UnitId unit) {
    if (peeled[unit] || landmarks[unit] || work[unit] > 0) return;
    peeled[unit] = remaining(units.predecessors[unit]) + remaining(units.successors[unit]) == 1;
  };
  for (const UnitId unit : units.ids()) peel(unit);
  for (const UnitId unit : units.ids().reversed()) peel(unit);
  for (const UnitId unit : units.ids()) landmarks[unit] = !peeled[unit];
  return landmarks;
}

std::optional<Landmarks> HeavyLandmarks(const Problem& problem, const Measures& measures,
                                        int max_cuts, Budget& budget) {
  const Units& units = problem.units;
  const Table<UnitId, double> work = UnitWork(units, measures);
  Landmarks required = FixedUnits(problem);
  Landmarks on_path(units.size());
  const Table<UnitId, int> spans = SpansBesideHeaviestPath(units, work, on_path);
  if (std::count(on_path.begin(), on_path.end(), true) >= max_cuts) return std::nullopt;

  // A landmark adds about as many cuts as its span is long.
  const auto merit = [&](UnitId unit) { return work[unit] / (spans[unit] + 1); };
  std::vector<double> merits;
  for (const UnitId unit : units.ids()) {
    if (on_path[unit]) required[unit] = true;
    if (!required[unit] && work[unit] > 0) merits.push_back(merit(unit));
  }
  SortUnique(merits, std::greater());

  std::optional<Landmarks> best;
  size_t low = 0;  // Bisects on how many of the distinct merits are let in.
  size_t high = merits.size() + 1;
  while (low < high && !budget.exhausted()) {
    const size_t taken = (low + high) / 2;
    Landmarks landmarks = required;
    for (const UnitId unit : units.ids()) {
      if (taken > 0 && merit(unit) >= merits[taken - 1]) landmarks[unit] = true;
    }
    const Table<UnitId, bool> kept = AnchoredUnits(units, spans, landmarks);
    if (CountCuts(units, landmarks, &kept, max_cuts, budget)) {
      best = std::move(landmarks);
      low = taken + 1;
    } else {
      high = taken;
    }
  }
  return best;
}

Landmarks HeaviestOf(const Problem& problem, const Measures& measures, const Landmarks& landmarks,
                     int count) {
  const Table<UnitId, double> work = UnitWork(problem.units, measures);
  std::vector<double> works;
  for (const UnitId unit : work.ids()) {
    if (landmarks[unit]) works.push_back(work[unit]);
  }
  std::ranges::sort(works, std::greater());
  const double least = works[std::min<size_t>(count, works.size()) - 1];
  Landmarks heaviest = FixedUnits(problem);
  for (const UnitId unit : work.ids()) {
    if (landmarks[unit] && work[unit] >= least) heaviest[unit] = true;
  }
  return heaviest;
}

}  // namespace shardplan
