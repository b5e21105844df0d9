// The best clusters for a few units, by branch and bound.
//
// A region ignores how other units fuse, so every plan is one of its own, and its least cost is a
// lower bound on its nets. A region of all the fusable units is the whole problem.
#pragma once

#include <cstdint>
#include <vector>

#include "core/base/budget.h"
#include "core/base/index.h"
#include "core/partition/fusion/netlist.h"

namespace shardplan::fusion {

inline constexpr int kMaxRegionUnits = 32;

struct Region {
  std::vector<UnitId> units;  // Ascending, and fusable.
  std::vector<NetId> nets;    // Ascending.
};

struct RegionResult {
  double least_bytes = 0;  // What every plan cuts on the region's nets beyond `least_cuts`.
  // For each of its units, the first in its cluster. Empty if none beat the plan given.
  std::vector<UnitId> leaders;
};

RegionResult SolveRegion(const Netlist& netlist, const Region& region,
                         const Table<NetId, int32_t>& least_cuts, const Labels& plan,
                         Budget& budget);

}  // namespace shardplan::fusion
