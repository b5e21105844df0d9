#include "core/partition/fusion/floors.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "core/base/disjoint_sets.h"

namespace shardplan::fusion {
namespace {

int32_t ClustersFor(const Netlist& netlist, const Bulk& bulk) {
  return std::max(bulk.fixed_parts, (bulk.nodes - 1) / netlist.max_nodes + 1);
}

// A forest in which each unit hangs from the predecessor with the most barriers behind it, as the
// range of a preorder that each subtree takes.
struct Subtree {
  int32_t first = 0;
  int32_t size = 1;
};

Table<UnitId, Subtree> DeepestPaths(const Netlist& netlist, const Labels& depths,
                                    const Cancellation& cancellation) {
  Table<UnitId, UnitId> parents(depths.size());
  Table<UnitId, Subtree> subtrees(depths.size());
  for (const UnitId unit : depths.ids().reversed()) {
    if (cancellation.cancelled()) return subtrees;
    for (const UnitId before : netlist.units.predecessors[unit]) {
      if (depths[before].value() + netlist.bulks[before].barriers == depths[unit].value()) {
        parents[unit] = std::max(parents[unit], before);
      }
    }
    if (parents[unit].valid()) subtrees[parents[unit]].size += subtrees[unit].size;
  }
  Table<UnitId, int32_t> next_children(depths.size());
  int32_t next_root = 0;
  for (const UnitId unit : depths.ids()) {
    int32_t& next = parents[unit].valid() ? next_children[parents[unit]] : next_root;
    subtrees[unit].first = std::exchange(next, next + subtrees[unit].size);
    next_children[unit] = subtrees[unit].first + 1;
  }
  return subtrees;
}

class BarrierPaths {
 public:
  BarrierPaths(const Netlist& netlist, const Cancellation& cancellation)
      : netlist_(netlist),
        depths_(BarriersBefore(netlist, cancellation)),
        subtrees_(DeepestPaths(netlist, depths_, cancellation)),
        visits_(netlist.units.size()) {}

  // True only if a path through a barrier leads from one to the other. It may miss a long one.
  bool Separate(UnitId from, UnitId to) {
    if (depths_[to] <= depths_[from]) return false;
    const int32_t offset = subtrees_[to].first - subtrees_[from].first;
    if (offset > 0 && offset < subtrees_[from].size) return true;
    const int64_t granted = allowance_.Grant();
    int64_t steps = 0;
    visit_ += 2;
    stack_ = {{.unit = to, .passed = false, .next = 0}};
    bool found = false;
    for (; !found && !stack_.empty() && steps < granted; ++steps) {
      Step& step = stack_.back();
      const auto predecessors = netlist_.units.predecessors[step.unit];
      if (step.next == predecessors.size()) {
        stack_.pop_back();
        continue;
      }
      const UnitId unit = predecessors[step.next++];
      const bool passed = step.passed || netlist_.IsBarrier(unit);
      found = unit == from && passed;
      const int64_t visit = visit_ + (passed ? 1 : 0);
      const int least_depth = depths_[from].value() + (passed ? 0 : 1);
      if (unit <= from || depths_[unit].value() < least_depth || visits_[unit] >= visit) continue;
      visits_[unit] = visit;
      stack_.push_back({.unit = unit, .passed = passed, .next = 0});
    }
    allowance_.Spend(steps);
    return found;
  }

 private:
  struct Step {
    UnitId unit;
    bool passed;  // A barrier.
    size_t next;
  };

  const Netlist& netlist_;
  const Labels depths_;
  const Table<UnitId, Subtree> subtrees_;
  Table<UnitId, int64_t> visits_;
  int64_t visit_ = 0;
  Allowance allowance_;
  std::vector<Step> stack_;
};

}  // namespace

Table<NetId, int32_t> LeastCuts(const Netlist& netlist, const Labels& clusters,
                                const Cancellation& cancellation) {
  constexpr size_t kPinsBack = 3;
  BarrierPaths paths(netlist, cancellation);
  Table<NetId, int32_t> cuts(netlist.pins.size());
  std::vector<int32_t> chains;  // For each pin, the most before it that are separate in a row.
  for (const NetId net : cuts.ids()) {
    const auto pins = netlist.pins[net];
    chains.assign(pins.size(), 0);
    size_t longest = 0;
    Bulk bulk;
    for (size_t index = 0; index < pins.size(); ++index) {
      if (cancellation.cancelled()) return cuts;
      bulk += netlist.bulks[pins[index]];
      const auto extend = [&](size_t earlier) {
        if (chains[earlier] >= chains[index] && clusters[pins[earlier]] < clusters[pins[index]] &&
            paths.Separate(pins[earlier], pins[index])) {
          chains[index] = chains[earlier] + 1;
        }
      };
      extend(longest);
      for (size_t back = 1; back <= std::min(index, kPinsBack); ++back) {
        if (index - back != longest) extend(index - back);
      }
      if (chains[index] > chains[longest]) longest = index;
    }
    cuts[net] = std::max(chains[longest], ClustersFor(netlist, bulk) - 1);
  }
  return cuts;
}

// The nets of some weight or more connect the units into sets. A set that needs k clusters takes
// k - 1 cuts of those nets, and the bound sums that over every weight.
double LeastBytesBySize(const Netlist& netlist, const Cancellation& cancellation) {
  DisjointSets<UnitId> sets(netlist.units.size());
  Table<UnitId, Bulk> bulks = netlist.bulks;
  double total = netlist.barrier_bytes;
  for (const NetId net : netlist.pins.ids()) {
    if (cancellation.cancelled()) break;
    const UnitId first = sets.Leader(netlist.pins[net][0]);
    for (const UnitId pin : netlist.pins[net]) {
      const UnitId other = sets.Leader(pin);
      if (other == first) continue;
      const int apart = ClustersFor(netlist, bulks[first]) + ClustersFor(netlist, bulks[other]);
      sets.Absorb(first, other);
      bulks[first] += bulks[other];
      total += netlist.bytes[net] * (ClustersFor(netlist, bulks[first]) + 1 - apart);
    }
  }
  return total;
}

}  // namespace shardplan::fusion
