#include "core/partition/sharing/contiguous.h"

#include <algorithm>

#include "core/partition/constraints.h"
#include "core/partition/pipeline/throughput.h"

namespace shardplan::sharing {

std::optional<Plan> BestContiguousPlan(const Problem& problem, const Cancellation& cancellation) {
  std::optional<Problem> plain = WithOnePartOnEachDevice(problem);
  if (!plain) return std::nullopt;
  const auto sites = std::ssize(problem.cluster.AvailableDevices()) / std::max(1, problem.replicas);
  if (plain->parts > std::min<int64_t>(sites, plain->units.size())) plain->parts = 0;
  MemoryReplay replay(plain->graph, plain->workload);
  absl::StatusOr<Solution> solution = MaximizeThroughput(*plain, replay, cancellation);
  if (!solution.ok()) return std::nullopt;
  return solution->ToPlan();
}

}  // namespace shardplan::sharing
