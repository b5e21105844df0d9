// A first assignment: the graph's order, cut into stretches that each fit on a site.
#pragma once

#include <optional>

#include "core/base/budget.h"
#include "core/partition/sharing/task.h"

namespace shardplan::sharing {

// Under the fit goal it has the fewest sites, then the fewest bytes between them; otherwise the
// least time for the stretches one after another. A site stays open for later stretches until
// another of its type is needed. What a site needs beside weights and buffers is taken to be
// `transient_share` of the most that it can be. Null if it finds none within the budget.
std::optional<Assignment> PackChain(const Task& task, double transient_share, Budget& budget);

}  // namespace shardplan::sharing
