// The fusion problem as a hypergraph. A unit that cannot fuse is a barrier. A net is an activation
// with the fusable units that write or read it, its pins; it costs its bytes once for each cluster
// that it touches beyond the first.
//
// Whatever takes a cancellation stops early once it is cancelled, and its result then means
// nothing.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/cancellation.h"
#include "core/base/index.h"
#include "core/partition/problem.h"
#include "shardplan/v1/partition.pb.h"

namespace shardplan::fusion {

using NetId = Index<struct NetTag>;

// Units with one label are, or are to be, in one cluster. Labels are less than the number of units.
using Labels = Table<UnitId, UnitId>;

// What limits the growth of a cluster.
struct Bulk {
  int32_t nodes = 0;
  int32_t fixed_parts = 0;
  int32_t barriers = 0;
  int32_t kinds = 0;  // Stands for its nodes' `device_kinds`; 0 if none has any.

  void operator+=(const Bulk& other) {
    nodes += other.nodes;
    fixed_parts += other.fixed_parts;
    barriers += other.barriers;
    if (kinds == 0) kinds = other.kinds;
    if (other.kinds != 0 && other.kinds != kinds) barriers = 1;
  }
};

struct Netlist {
  const Units& units;
  int32_t max_nodes = 0;
  Table<UnitId, Bulk> bulks = {};
  // Nets have two pins or more, ascending, and are numbered from the heaviest.
  Lists<NetId, UnitId> pins = {};
  Table<NetId, double> bytes = {};
  double barrier_bytes = 0;  // What barriers add to every plan.

  bool IsBarrier(UnitId unit) const { return bulks[unit].barriers > 0; }
  // Whether several units may form a cluster of this bulk.
  bool Allows(const Bulk& bulk) const {
    return bulk.barriers == 0 && bulk.fixed_parts <= 1 && bulk.nodes <= max_nodes;
  }
  // Of one visit to everything.
  int64_t size() const {
    return units.size() + units.predecessors.item_count() + pins.item_count();
  }
  // For each net, the clusters that it touches beyond the first.
  Table<NetId, int32_t> Cuts(const Labels& clusters, const Cancellation& cancellation) const;
  double CutBytes(const Table<NetId, int32_t>& cuts) const;
};

// The problem must outlive the netlist.
absl::StatusOr<Netlist> ListNets(const Problem& problem, const v1::Fusion& goal,
                                 std::vector<std::string>& assumptions,
                                 const Cancellation& cancellation);

// The most barriers on a path that ends at each unit, or that starts there. Fusable units with the
// same count can all be one cluster.
Labels BarriersBefore(const Netlist& netlist, const Cancellation& cancellation);
Labels BarriersAfter(const Netlist& netlist, const Cancellation& cancellation);

// Shares out steps among many small searches, so that a few may be long and their sum is linear.
class Allowance {
 public:
  // The most that the next search may take.
  int64_t Grant() {
    saved_ += kStepsEach;
    return kStepsEach + saved_ / 8;
  }
  void Spend(int64_t steps) { saved_ = std::max<int64_t>(0, saved_ - steps); }

 private:
  static constexpr int64_t kStepsEach = 48;
  int64_t saved_ = 2'000'000;
};

}  // namespace shardplan::fusion
