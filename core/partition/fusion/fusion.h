// The fusion goal: the clusters that cut the fewest bytes, and a proof of how near the best they
// are.
//
// A plan comes from merging along nets, heaviest first. A hint steers that: merges within its
// labels go before all others. Hints are tried until the plan meets the bound or none is left.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/cancellation.h"
#include "core/cost/memory.h"
#include "core/partition/evaluator.h"
#include "core/partition/problem.h"
#include "shardplan/v1/partition.pb.h"

namespace shardplan {

// The solution has no placement, and of a score only the objective. It points into the problem and
// the replay.
absl::StatusOr<Solution> Fuse(const Problem& problem, const v1::Fusion& goal, MemoryReplay& replay,
                              std::vector<std::string>& assumptions,
                              const Cancellation& cancellation);

}  // namespace shardplan
