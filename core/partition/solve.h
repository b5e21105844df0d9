#pragma once

#include "absl/status/statusor.h"
#include "core/base/cancellation.h"
#include "core/cost/memory.h"
#include "core/partition/evaluator.h"
#include "core/partition/problem.h"

namespace shardplan {

// Runs the search for the problem's goal, which must be one that places parts on devices.
// FAILED_PRECONDITION only where it is proven that no plan exists. The solution points into the
// problem and the replay.
absl::StatusOr<Solution> Solve(const Problem& problem, MemoryReplay& replay,
                               const Cancellation& cancellation);

}  // namespace shardplan
