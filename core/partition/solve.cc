#include "core/partition/solve.h"

#include "core/partition/pipeline/throughput.h"

namespace shardplan {

absl::StatusOr<Solution> Solve(const Problem& problem, MemoryReplay& replay,
                               const Cancellation& cancellation) {
  return MaximizeThroughput(problem, replay, cancellation);
}

}  // namespace shardplan
