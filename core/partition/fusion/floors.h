// Lower bounds that need no search over plans.
#pragma once

#include <cstdint>

#include "core/base/cancellation.h"
#include "core/base/index.h"
#include "core/partition/fusion/netlist.h"

namespace shardplan::fusion {

// How often every plan cuts each net at least: no cluster holds both ends of a path through a
// barrier. `clusters` is any plan, which spares the work of looking where it shows no such path.
Table<NetId, int32_t> LeastCuts(const Netlist& netlist, const Labels& clusters,
                                const Cancellation& cancellation);

// The bytes that every plan cuts, because nets connect more nodes than `max_nodes`.
double LeastBytesBySize(const Netlist& netlist, const Cancellation& cancellation);

}  // namespace shardplan::fusion
