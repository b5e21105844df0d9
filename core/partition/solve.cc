#include "core/partition/solve.h"

#include "absl/status/status_macros.h"
#include "core/partition/per_part/per_part.h"
#include "core/partition/pipeline/refusals.h"
#include "core/partition/pipeline/throughput.h"
#include "core/partition/sharing/searches.h"

namespace shardplan {

absl::StatusOr<Solution> Solve(const Problem& problem, MemoryReplay& replay,
                               const Cancellation& cancellation) {
  if (problem.replicates_per_part) return ReplicatePerPart(problem, replay, cancellation);
  if (!problem.SharesDevices() && !problem.RunsInRounds())
    return MaximizeThroughput(problem, replay, cancellation);
  ABSL_RETURN_IF_ERROR(CheckEachUnitHasADevice(problem));
  if (problem.goal == Goal::kFit) return sharing::FitInMemory(problem, replay, cancellation);
  if (problem.goal == Goal::kLatency)
    return sharing::MinimizeLatency(problem, replay, cancellation);
  return problem.workload.training ? sharing::InterleaveTraining(problem, replay, cancellation)
                                   : sharing::BalanceDevices(problem, replay, cancellation);
}

}  // namespace shardplan
