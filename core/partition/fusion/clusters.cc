#include "core/partition/fusion/clusters.h"

#include <utility>

namespace shardplan::fusion {

Clusters::Clusters(const Netlist& netlist, const Cancellation& cancellation)
    : netlist_(netlist), sets_(netlist.units.size()), order_(netlist.units.size()) {
  const Units& units = netlist.units;
  clusters_.Reserve(units.size());
  edges_.Reserve(2 * units.successors.item_count());
  const auto ring = [&](std::span<const UnitId> targets) {
    const EdgeId first(edges_.size());
    EdgeId last;
    for (const UnitId target : targets) last = edges_.Add({target, EdgeId(edges_.size() + 1)});
    if (last.valid()) edges_[last].next = first;
    return last;
  };
  for (const UnitId unit : units.ids()) {
    if (cancellation.cancelled()) return;
    clusters_.Add({.bulk = netlist.bulks[unit],
                   .last_edges = {ring(units.successors[unit]), ring(units.predecessors[unit])}});
  }
}

UnitId Clusters::NextNeighbour(Direction direction, Visit& visit) {
  EdgeId& last = clusters_[visit.cluster].last_edges[direction];
  while (visit.edge != last) {
    const EdgeId previous = visit.edge.valid() ? visit.edge : last;
    const EdgeId edge = edges_[previous].next;
    if (const UnitId target = sets_.Leader(edges_[edge].target); target != visit.cluster) {
      visit.edge = edge;
      return target;
    }
    edges_[previous].next = edges_[edge].next;
    if (edge == last) last = visit.edge;
  }
  return {};
}

Clusters::Finding Clusters::Search(Direction direction, UnitId from, UnitId to, int64_t max_steps) {
  ++search_;
  on_paths_.clear();
  beside_.clear();
  path_ = {{.cluster = from, .edge = {}}};
  Bulk bulk = clusters_[from].bulk;
  bulk += clusters_[to].bulk;
  for (const int64_t end = steps_ + max_steps; steps_ < end; ++steps_) {
    const UnitId at = path_.back().cluster;
    Cluster& cluster = clusters_[at];
    const UnitId next = NextNeighbour(direction, path_.back());
    if (!next.valid()) {
      path_.pop_back();
      if (path_.empty()) return Finding::kAllowed;
      (cluster.on_path ? on_paths_ : beside_).push_back(at);
      if (!cluster.on_path) continue;
      clusters_[path_.back().cluster].on_path = true;
      bulk += cluster.bulk;
      if (!netlist_.Allows(bulk)) return Finding::kForbidden;
    } else if (next == to) {
      cluster.on_path = true;
    } else if (order_.Before(next, to) == (direction == kForward)) {
      if (std::exchange(clusters_[next].search, search_) == search_) {
        cluster.on_path |= clusters_[next].on_path;
      } else {
        clusters_[next].on_path = false;
        path_.push_back({.cluster = next, .edge = {}});
      }
    }
  }
  return Finding::kUnknown;
}

void Clusters::Absorb(UnitId leader, UnitId other) {
  sets_.Absorb(leader, other);
  order_.Remove(other);
  clusters_[leader].bulk += clusters_[other].bulk;
  for (const Direction direction : {kForward, kBackward}) {
    EdgeId& own = clusters_[leader].last_edges[direction];
    const EdgeId added = clusters_[other].last_edges[direction];
    if (own.valid() && added.valid()) std::swap(edges_[own].next, edges_[added].next);
    if (!own.valid()) own = added;
  }
}

void Clusters::Merge(UnitId a, UnitId b) {
  a = sets_.Leader(a);
  b = sets_.Leader(b);
  Bulk bulk = clusters_[a].bulk;
  bulk += clusters_[b].bulk;
  if (a == b || !netlist_.Allows(bulk)) return;
  if (order_.Before(b, a)) std::swap(a, b);

  const int64_t before = steps_;
  const int64_t granted = allowance_.Grant();
  Direction direction = kForward;
  Finding finding = Finding::kUnknown;
  for (int64_t limit = 16; finding == Finding::kUnknown && steps_ - before < granted; limit *= 2) {
    direction = direction == kForward ? kBackward : kForward;
    std::swap(a, b);
    finding = Search(direction, a, b, limit);
  }
  allowance_.Spend(steps_ - before);
  if (finding != Finding::kAllowed) return;

  // The result takes the place of `b`, and what else the search reached moves past it.
  Absorb(b, a);
  for (const UnitId cluster : on_paths_) Absorb(b, cluster);
  for (const UnitId cluster : beside_) {
    order_.Remove(cluster);
    order_.InsertAfter(direction == kForward ? b : order_.Previous(b), cluster);
  }
}

Labels Clusters::Numbered() {
  Labels numbers(clusters_.size());
  int32_t count = 0;
  for (UnitId at = order_.Next(order_.end()); at != order_.end(); at = order_.Next(at)) {
    numbers[at] = UnitId(count++);
  }
  for (const UnitId unit : numbers.ids()) numbers[unit] = numbers[sets_.Leader(unit)];
  return numbers;
}

}  // namespace shardplan::fusion
