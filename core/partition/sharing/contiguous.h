#pragma once

#include <optional>

#include "core/base/cancellation.h"
#include "core/partition/evaluator.h"
#include "core/partition/problem.h"

namespace shardplan::sharing {

// The pipeline search's plan with one part on each device, under 1F1B in training. It has fewer
// parts than the problem asks for if there are too few devices. Null if that search finds none.
std::optional<Plan> BestContiguousPlan(const Problem& problem, const Cancellation& cancellation);

}  // namespace shardplan::sharing
