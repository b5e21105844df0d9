#pragma once

#include "core/base/cancellation.h"
#include "core/partition/fusion/netlist.h"

namespace shardplan::fusion {

// Splits each cluster, in the order of its units, into pieces of at most `max_nodes`, at the places
// that the fewest bytes cross in all. On a chain that is the optimum.
Labels SplitIntoPieces(const Netlist& netlist, const Labels& clusters,
                       const Cancellation& cancellation);

}  // namespace shardplan::fusion
