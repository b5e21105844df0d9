#include "core/partition/fusion/region.h"

#include <algorithm>
#include <array>
#include <bit>
#include <optional>
#include <utility>

namespace shardplan::fusion {
namespace {

using Set = uint32_t;  // Of the region's units.

Set Only(int index) { return Set{1} << static_cast<unsigned>(index); }

// What has been decided for the cluster of each unit.
struct Decisions {
  struct Entry {
    Set members = 0;
    Set ancestors = 0;
    Set apart = 0;
  };
  std::array<Entry, kMaxRegionUnits> of;
  double least_bytes = 0;

  Entry Union(Set units) const {
    Entry all;
    for (; units != 0; units &= units - 1) {
      const Entry& entry = of[std::countr_zero(units)];
      all = {all.members | entry.members, all.ancestors | entry.ancestors, all.apart | entry.apart};
    }
    return all;
  }
  void KeepApart(Set a, Set b) {
    for (Set rest = a | b; rest != 0; rest &= rest - 1) {
      const int index = std::countr_zero(rest);
      of[index].apart |= (a & Only(index)) != 0 ? b : a;
    }
  }
};

class Solver {
 public:
  Solver(const Netlist& netlist, const Region& region, const Table<NetId, int32_t>& least_cuts,
         Budget& budget)
      : netlist_(netlist), units_(region.units), size_(std::ssize(units_)), budget_(budget) {
    for (const NetId id : region.nets) {
      Net net = {.pins = 0, .least_cuts = least_cuts[id], .bytes = netlist.bytes[id]};
      for (int index = 0; index < size_; ++index) {
        if (std::ranges::binary_search(netlist.pins[id], units_[index])) net.pins |= Only(index);
      }
      if (net.bytes > 0) nets_.push_back(net);
    }
    budget.Spend(4 * size_ * std::ssize(region.nets));
  }

  RegionResult Solve(const Labels& plan) {
    RegionResult result;
    const std::optional<Decisions> root = FromPaths();
    if (!root) return result;
    Decisions known = FromPlan(plan);
    Bound(known);
    result.least_bytes = known.least_bytes;

    std::vector<Decisions> open = {*root};
    while (!open.empty() && !budget_.exhausted()) {
      budget_.Spend(30 + 6 * size_ + 8 * std::ssize(nets_));
      Decisions& next = open.back();
      const auto [a, b] = Bound(next);
      if (next.least_bytes >= result.least_bytes) {
        open.pop_back();
      } else if (a == 0) {
        result.least_bytes = next.least_bytes;
        result.leaders.clear();
        for (int index = 0; index < size_; ++index) {
          result.leaders.push_back(units_[std::countr_zero(next.of[index].members)]);
        }
      } else {
        Decisions merged = next;
        next.KeepApart(a, b);
        if (Merge(a | b, merged)) open.push_back(merged);
      }
    }
    for (Decisions& each : open) {
      Bound(each);
      result.least_bytes = std::min(result.least_bytes, each.least_bytes);
    }
    return result;
  }

 private:
  struct Net {
    Set pins;
    int32_t least_cuts;
    double bytes;
  };

  // What the paths through the whole graph decide. Null if the budget ends.
  std::optional<Decisions> FromPaths() {
    const int first = units_.front().value();
    const int span = units_.back().value() - first + 1;
    if (8 * int64_t{span} > budget_.left()) return std::nullopt;
    Decisions decisions;
    std::vector<Decisions::Entry> entries(span);
    int index = 0;
    for (int offset = 0; offset < span; ++offset) {
      const UnitId unit(first + offset);
      const auto predecessors = netlist_.units.predecessors[unit];
      budget_.Spend(4 + 2 * std::ssize(predecessors));
      if (budget_.exhausted()) return std::nullopt;
      Decisions::Entry& entry = entries[offset];
      for (const UnitId before : predecessors) {
        if (before.value() < first) continue;
        const Decisions::Entry& earlier = entries[before.value() - first];
        entry.ancestors |= earlier.ancestors | earlier.members;
        entry.apart |= earlier.apart;
      }
      if (netlist_.IsBarrier(unit)) entry.apart = entry.ancestors;
      if (unit != units_[index]) continue;
      entry.members = Only(index);
      decisions.of[index++] = entry;
      decisions.KeepApart(entry.members, entry.apart);
    }
    return decisions;
  }

  Decisions FromPlan(const Labels& plan) const {
    Decisions decisions;
    for (int a = 0; a < size_; ++a) {
      for (int b = 0; b < size_; ++b) {
        Decisions::Entry& entry = decisions.of[a];
        (plan[units_[a]] == plan[units_[b]] ? entry.members : entry.apart) |= Only(b);
      }
    }
    return decisions;
  }

  // Sets `least_bytes`. Returns two clusters of the heaviest net that are neither merged nor apart,
  // or empty sets if there are none.
  std::pair<Set, Set> Bound(Decisions& decisions) const {
    std::pair<Set, Set> undecided;
    decisions.least_bytes = 0;
    for (const Net& net : nets_) {
      Set apart = 0;  // Pins that are all apart from each other.
      for (Set rest = net.pins; rest != 0;) {
        const int index = std::countr_zero(rest);
        const Decisions::Entry& entry = decisions.of[index];
        rest &= ~entry.members;
        if (const Set near = apart & ~entry.apart; near == 0) {
          apart |= Only(index);
        } else if (undecided.first == 0) {
          undecided = {entry.members, decisions.of[std::countr_zero(near)].members};
        }
      }
      decisions.least_bytes += net.bytes * std::max(0, std::popcount(apart) - 1 - net.least_cuts);
    }
    return undecided;
  }

  // With all that lies between them. False if that is not allowed.
  bool Merge(Set units, Decisions& decisions) const {
    const Set ends = units;
    for (Set rest = decisions.Union(ends).ancestors; rest != 0; rest &= rest - 1) {
      const int index = std::countr_zero(rest);
      if ((decisions.of[index].ancestors & ends) != 0) units |= Only(index);
    }
    const Decisions::Entry merged = decisions.Union(units);
    Bulk bulk;
    for (int index = 0; index < size_; ++index) {
      Decisions::Entry& entry = decisions.of[index];
      if ((merged.members & Only(index)) != 0) {
        bulk += netlist_.bulks[units_[index]];
        entry = merged;
        continue;
      }
      if ((entry.ancestors & merged.members) != 0) {
        entry.ancestors |= merged.ancestors | merged.members;
      }
      if ((entry.apart & merged.members) != 0) entry.apart |= merged.members;
    }
    return (merged.apart & merged.members) == 0 && netlist_.Allows(bulk);
  }

  const Netlist& netlist_;
  const std::vector<UnitId>& units_;
  const int size_;
  Budget& budget_;
  std::vector<Net> nets_;
};

}  // namespace

RegionResult SolveRegion(const Netlist& netlist, const Region& region,
                         const Table<NetId, int32_t>& least_cuts, const Labels& plan,
                         Budget& budget) {
  return Solver(netlist, region, least_cuts, budget).Solve(plan);
}

}  // namespace shardplan::fusion
