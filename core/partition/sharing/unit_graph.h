// The problem's units as a hypergraph with additive figures, so that moving one is cheap to price.
#pragma once

#include "core/base/index.h"
#include "core/cost/communication.h"
#include "core/partition/pipeline/measures.h"
#include "core/partition/problem.h"

namespace shardplan::sharing {

using NetId = Index<struct NetTag>;
using BundleId = Index<struct BundleTag>;

// A tensor that a device may hold for a unit that does not own it: an activation that several units
// use, a weight that several read, or an input.
struct Net {
  double bytes = 0;       // Of an activation.
  double held_bytes = 0;  // At the largest shape, with a weight's gradient and state.
  Traffic traffic;        // What each end pays, if it crosses between devices.
  bool is_written = false;
  bool is_weight = false;
};

// On one processor. Bytes are those of the largest shape.
struct UnitCost {
  double seconds = 0;         // Infinite if it, or a unit colocated with it, does not run there.
  double resident_bytes = 0;  // Stated memory and the weights that only it reads.
  double floor_bytes = 0;   // For bounds: with each shared weight at its last reader, at one shape.
  double stash_bytes = 0;   // For each micro-batch in flight, recomputing if that is allowed.
  bool holds_nets = false;  // If not, its stated memory includes them.

  void operator+=(const UnitCost& other) {
    seconds += other.seconds;
    resident_bytes += other.resident_bytes;
    floor_bytes += other.floor_bytes;
    stash_bytes += other.stash_bytes;
    holds_nets |= other.holds_nets;
  }
};

struct UnitGraph {
  Table<NetId, Net> nets;
  Lists<NetId, UnitId> pins;  // Ascending, so a writer is first.
  Lists<UnitId, NetId> nets_of;
  Table<ProcessorId, Table<UnitId, UnitCost>> costs;
  Table<UnitId, double> transient_bytes;  // No less than what else it takes while it runs.
  double least_resident_bytes = -1;       // Of the whole graph at that shape, on any devices.
  Table<UnitId, FixedId> fixed;
  // A bundle is the units that colocation keeps on one device.
  Table<UnitId, BundleId> bundle_of;
  Lists<BundleId, UnitId> bundles;

  int32_t size() const { return nets_of.size(); }
  IndexRange<UnitId> ids() const { return nets_of.ids(); }
  bool Writes(UnitId unit, NetId net) const { return nets[net].is_written && pins[net][0] == unit; }
};

UnitGraph BuildUnitGraph(const Problem& problem, const Measures& measures);

}  // namespace shardplan::sharing
