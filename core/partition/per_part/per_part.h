// The throughput goal where each part has its own number of replicas.
//
// It climbs through the pipeline search's resolutions (pipeline/resolution.h). At each, lines of
// real devices give plans and a pool gives the bound. The best plan with even replicas takes part
// too, unless it is proven that none is better.
#pragma once

#include "absl/status/statusor.h"
#include "core/base/cancellation.h"
#include "core/cost/memory.h"
#include "core/partition/evaluator.h"
#include "core/partition/problem.h"

namespace shardplan {

// How many cuts each resolution may have. Tests lower them to reach every one on small graphs.
struct PerPartLimits {
  int coarse_chain = 32;
  int fine_chain = 256;
  int finest_chain = 2048;
  int heavy_landmarks = 2048;  // And one more for each unit.
  int all_landmarks = 20'000;
};

// FAILED_PRECONDITION only where it is proven that no plan exists. The solution points into the
// problem and the replay.
absl::StatusOr<Solution> ReplicatePerPart(const Problem& problem, MemoryReplay& replay,
                                          const Cancellation& cancellation,
                                          const PerPartLimits& limits = {});

}  // namespace shardplan
