// Says why there is no pipeline, and what would make one.
#pragma once

#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "core/base/cancellation.h"
#include "core/cost/memory.h"
#include "core/partition/evaluator.h"
#include "core/partition/pipeline/measures.h"
#include "core/partition/pipeline/supply.h"
#include "core/partition/problem.h"

namespace shardplan {

// FAILED_PRECONDITION for what is plain without a search: too few devices or units for the parts,
// or a unit whose operators no one device runs.
absl::Status CheckEachUnitHasADevice(const Problem& problem);

// The answer of a search that has ended with `best` and its lower bound. If it has no plan:
// FAILED_PRECONDITION where the bound is infinite, else RESOURCE_EXHAUSTED. Any amount of memory
// that the message says would fit has a plan behind it.
absl::StatusOr<Solution> SolutionOrRefusal(Solution best, const Problem& problem,
                                           const Measures& measures, const Suppliers& suppliers,
                                           MemoryReplay& replay, const Cancellation& cancellation);

// What a valid plan lacked on its fullest device, and where that is.
struct Shortfall {
  double bytes = 0;
  std::string tightest;
};

// The wording of that refusal, for a search that knows its own nearest miss. Without
// `is_memory`, it blames the constraints.
absl::Status NoPlanFound(const Problem& problem, const Measures& measures,
                         const std::optional<Shortfall>& shortfall, bool proven, bool is_memory);

// FAILED_PRECONDITION if some unit, on its own, fits no device that runs it.
absl::Status CheckEachUnitFits(const Problem& problem, MemoryReplay& replay,
                               const Cancellation& cancellation);

}  // namespace shardplan
