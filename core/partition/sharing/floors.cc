#include "core/partition/sharing/floors.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <functional>
#include <map>
#include <utility>
#include <vector>

#include "core/cost/cores.h"

namespace shardplan::sharing {
namespace {

// Sums of bytes are exact below 2^53. Above, this share covers their rounding.
constexpr double kRounding = 1e-12;

template <typename Figure>
Table<UnitId, double> LeastOnAnyProcessor(const UnitGraph& graph, const Figure& figure) {
  Table<UnitId, double> least(graph.size(), kInfinity);
  for (const Table<UnitId, UnitCost>& costs : graph.costs) {
    for (const UnitId unit : graph.ids()) {
      if (costs[unit].seconds < kInfinity) least[unit] = std::min(least[unit], costs[unit].*figure);
    }
  }
  return least;
}

// Each unit on it reads from the one before.
std::vector<UnitId> HeaviestPath(const UnitGraph& graph, const Table<UnitId, double>& weights) {
  Table<UnitId, double> lengths(graph.size());
  Table<UnitId, UnitId> previous(graph.size());
  UnitId last(0);
  for (const UnitId unit : graph.ids()) {
    for (const NetId net : graph.nets_of[unit]) {
      const UnitId writer = graph.pins[net][0];
      if (!graph.nets[net].is_written || writer == unit || lengths[writer] < lengths[unit])
        continue;
      lengths[unit] = lengths[writer];
      previous[unit] = writer;
    }
    lengths[unit] += weights[unit];
    if (lengths[unit] >= lengths[last]) last = unit;
  }
  std::vector<UnitId> path;
  for (; last.valid(); last = previous[last]) path.push_back(last);
  std::ranges::reverse(path);
  return path;
}

// The least value over a window of positions whose ends only advance.
class SlidingMinimum {
 public:
  void Add(int position, double value) {
    while (!entries_.empty() && entries_.back().second >= value) entries_.pop_back();
    entries_.emplace_back(position, value);
  }
  double From(int position) {
    while (!entries_.empty() && entries_.front().first < position) entries_.pop_front();
    return entries_.empty() ? kInfinity : entries_.front().second;
  }

 private:
  std::deque<std::pair<int, double>> entries_;
};

// The path is a series of stays on one device each. A stay fits there, and pays at both its ends.
double PathSeconds(const Task& task) {
  const UnitGraph& graph = task.graph;
  struct Stay {
    double capacity = 0;
    Link link = {0, kInfinity};
    int first = 0;  // The earliest position that it can have begun at.
    double bytes = 0;
    double seconds = 0;  // Of the path so far, where it runs on this processor.
    SlidingMinimum starts;
  };
  std::map<ProcessorId, Stay> stays;
  for (const Site& site : task.sites.all) {
    Stay& stay = stays[site.processor];
    stay.capacity = std::max(stay.capacity, site.capacity);
    stay.link = Faster(stay.link, site.local);
  }
  const std::vector<UnitId> path =
      HeaviestPath(graph, LeastOnAnyProcessor(graph, &UnitCost::seconds));
  Traffic incoming;
  double reached = 0;
  double largest_sum = 0;
  for (int at = 0; at < std::ssize(path); ++at) {
    Traffic outgoing;
    for (const NetId net : graph.nets_of[path[at]]) {
      if (at + 1 < std::ssize(path) && graph.Writes(path[at], net) &&
          std::ranges::binary_search(graph.pins[net], path[at + 1])) {
        outgoing += graph.nets[net].traffic;
      }
    }
    double next = kInfinity;
    for (auto& [processor, stay] : stays) {
      const Table<UnitId, UnitCost>& costs = graph.costs[processor];
      if (costs[path[at]].seconds == kInfinity || costs[path[at]].floor_bytes > stay.capacity) {
        stay.first = at + 1;
        stay.bytes = 0;
        continue;
      }
      stay.starts.Add(at, reached + TransferSeconds(incoming, stay.link) - stay.seconds);
      largest_sum = std::max(largest_sum, stay.seconds += costs[path[at]].seconds);
      stay.bytes += costs[path[at]].floor_bytes;
      while (stay.bytes > stay.capacity * (1 + kRounding) && stay.first < at) {
        stay.bytes -= costs[path[stay.first++]].floor_bytes;
      }
      next = std::min(
          next, stay.starts.From(stay.first) + stay.seconds + TransferSeconds(outgoing, stay.link));
    }
    reached = next;
    incoming = outgoing;
  }
  return std::max(0.0, reached - 1e-14 * largest_sum);
}

// How many of these capacities, largest first, add up to `bytes`; one more than all, if none do.
int CountToHold(std::vector<double> capacities, double bytes) {
  std::ranges::sort(capacities, std::greater());
  double held = 0;
  for (size_t count = 0; count < capacities.size(); ++count) {
    held += capacities[count];
    if (held * (1 + kRounding) >= bytes) return static_cast<int>(count) + 1;
  }
  return kUnlimited / kMaxDeviceTypes;
}

// Where a unit lies beside a path: after some position, and before some other.
struct Place {
  int after = -1;
  int before = kUnlimited;
};

Table<UnitId, Place> PlacesBeside(const Units& units, const std::vector<UnitId>& path) {
  Table<UnitId, Place> places(units.size());
  for (int at = 0; at < std::ssize(path); ++at) places[path[at]] = {at, at};
  for (const UnitId unit : units.ids()) {
    for (const UnitId other : units.predecessors[unit]) {
      places[unit].after = std::max(places[unit].after, places[other].after);
    }
  }
  for (const UnitId unit : units.ids().reversed()) {
    for (const UnitId other : units.successors[unit]) {
      places[unit].before = std::min(places[unit].before, places[other].before);
    }
  }
  return places;
}

}  // namespace

double BottleneckFloor(const Problem& problem, const Measures& measures,
                       const Suppliers& suppliers) {
  double replicas = problem.replicas != 0 ? problem.replicas : suppliers.device_count();
  if (measures.least_resident_bytes > 0) {
    const double copies =
        suppliers.total_memory() * (1 + kRounding) / measures.least_resident_bytes;
    if (copies < std::max(1, problem.replicas)) return kInfinity;
    replicas = std::min(replicas, std::floor(copies));
  }
  return std::max(measures.total_work / suppliers.total_speed(),
                  measures.slowest_unit_seconds / replicas);
}

double LatencyFloor(const Task& task) {
  if (DevicesFloor(task) > task.sites.size()) return kInfinity;
  double speed = 0;
  for (const Site& site : task.sites.all) {
    // Cores get the most done when each runs a part of its own.
    const DeviceType& type = task.problem.cluster.types[site.type];
    speed +=
        task.measures.speeds[site.processor] * std::max(1, type.cores) / ThreadSlowdown(type, 1);
  }
  return std::max(task.measures.total_work / speed, PathSeconds(task));
}

int DevicesFloor(const Task& task) {
  const UnitGraph& graph = task.graph;
  std::vector<double> capacities;
  Table<ProcessorId, std::vector<double>> capacities_of(graph.costs.size());
  int pinned = 0;
  for (const Site& site : task.sites.all) {
    capacities.push_back(site.capacity);
    capacities_of[site.processor].push_back(site.capacity);
    pinned += site.pinned ? 1 : 0;
  }
  const double largest = std::ranges::max(capacities);

  // Units with no choice of processor, and bundles of which no two fit on one device.
  std::map<ProcessorId, double> captive_bytes;
  const Table<UnitId, double> least = LeastOnAnyProcessor(graph, &UnitCost::floor_bytes);
  int large_bundles = 0;
  for (const BundleId bundle : graph.bundles.ids()) {
    double bytes = 0;
    for (const UnitId unit : graph.bundles[bundle]) bytes += least[unit];
    if (bytes > largest * (1 + kRounding)) return kUnlimited;
    if (2 * bytes > largest * (1 + kRounding)) ++large_bundles;
    int choices = 0;
    ProcessorId choice;
    for (const ProcessorId processor : graph.costs.ids()) {
      if (graph.costs[processor][graph.bundles[bundle][0]].seconds == kInfinity) continue;
      ++choices;
      choice = processor;
    }
    if (choices == 1) captive_bytes[choice] += bytes;
  }
  int for_captives = 0;
  for (const auto& [processor, bytes] : captive_bytes) {
    for_captives += CountToHold(capacities_of[processor], bytes);
  }
  return std::max(
      {CountToHold(capacities, graph.least_resident_bytes), for_captives, large_bundles, pinned});
}

// A part that holds two units of the path holds all that lies between them, and a cut between two
// is crossed by each tensor that is written before the first and read after the second.
double CutBytesFloor(const Task& task) {
  constexpr int kLongestSpan = 96;
  const UnitGraph& graph = task.graph;
  const double capacity = std::ranges::max(task.sites.all, {}, &Site::capacity).capacity;
  const Table<UnitId, double> bytes = LeastOnAnyProcessor(graph, &UnitCost::floor_bytes);
  const std::vector<UnitId> path = HeaviestPath(graph, bytes);
  const Table<UnitId, Place> places = PlacesBeside(task.problem.units, path);
  const auto length = static_cast<int>(path.size());

  // The positions from i up to j hold at least ended[j] - begun[i].
  std::vector<double> begun(length + 1);
  std::vector<double> ended(length + 1);
  for (const UnitId unit : graph.ids()) {
    if (places[unit].after < 0 || places[unit].before >= length) continue;
    begun[places[unit].after + 1] += bytes[unit];
    ended[places[unit].before + 1] += bytes[unit];
  }
  std::vector<std::vector<std::pair<int, double>>> written_at(length);  // Last position, and bytes.
  for (const NetId net : graph.nets.ids()) {
    const int first = places[graph.pins[net][0]].before;
    int last = -1;
    for (const UnitId pin : graph.pins[net]) last = std::max(last, places[pin].after);
    if (graph.nets[net].is_written && first < last)
      written_at[first].emplace_back(last, graph.nets[net].bytes);
  }

  // least[j]: with a cut before position j. A tensor counts only at the first cut that it crosses.
  std::vector<double> least(length + 1, kInfinity);
  least[0] = 0;
  SlidingMinimum far;
  for (int end = 1, first = 0; end <= length; ++end) {
    begun[end] += begun[end - 1];
    ended[end] += ended[end - 1];
    while (first < end && ended[end] * (1 - kRounding) - begun[first] > capacity) ++first;
    double crossing = 0;
    for (int start = end - 1; start >= std::max(first, end - kLongestSpan); --start) {
      auto& open = written_at[start];
      std::erase_if(open, [&](const auto& net) { return net.first < end; });
      for (const auto& net : open) crossing += net.second;
      least[end] = std::min(least[end], least[start] + crossing);
    }
    if (end > kLongestSpan) far.Add(end - kLongestSpan - 1, least[end - kLongestSpan - 1]);
    least[end] = std::min(least[end], far.From(first) + crossing);
  }
  return least[length];
}

}  // namespace shardplan::sharing
