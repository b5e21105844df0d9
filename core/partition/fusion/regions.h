// Solves a region around each net that a plan cuts more often than is proven necessary.
#pragma once

#include <cstdint>

#include "core/base/cancellation.h"
#include "core/base/index.h"
#include "core/partition/fusion/netlist.h"

namespace shardplan::fusion {

struct RegionFindings {
  double least_bytes = 0;  // What every plan cuts beyond `least_cuts`.
  Labels hint;             // The plan, with each region's best clusters. It may have cycles.
  bool changed = false;
};

// No two regions share a net, so their bounds add up.
RegionFindings SolveRegions(const Netlist& netlist, const Table<NetId, int32_t>& least_cuts,
                            const Labels& plan, const Cancellation& cancellation);

// The same for one region of everything. Finds nothing if that is too large.
RegionFindings SolveWhole(const Netlist& netlist, const Table<NetId, int32_t>& least_cuts,
                          const Labels& plan, const Cancellation& cancellation);

}  // namespace shardplan::fusion
