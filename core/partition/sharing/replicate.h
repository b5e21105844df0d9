#pragma once

#include <optional>
#include <utility>

#include "core/partition/evaluator.h"
#include "core/partition/problem.h"

namespace shardplan::sharing {

// As many whole copies of a solution without replicas as the other devices hold, and their score.
// Null if they hold none.
std::optional<std::pair<Placement, Score>> Replicate(const Problem& problem,
                                                     const Solution& solution);

}  // namespace shardplan::sharing
