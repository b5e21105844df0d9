#include "core/partition/goal.h"

#include <algorithm>

#include "absl/status/status_macros.h"
#include "core/base/checks.h"
#include "core/base/errors.h"
#include "core/base/limits.h"
#include "shardplan/v1/partition.pb.h"

namespace shardplan {
namespace {

absl::Status ReadThroughput(const v1::Throughput& goal, Problem& problem) {
  ABSL_RETURN_IF_ERROR(CheckRange("throughput.parts", goal.parts(), 0, kMaxParts));
  ABSL_RETURN_IF_ERROR(
      CheckRange("throughput.max_parts_per_device", goal.max_parts_per_device(), 0, kUnlimited));
  if (!v1::Throughput::Replication_IsValid(goal.replication())) {
    return InvalidField("throughput.replication", "must be NONE, WHOLE_PIPELINE or PER_PART");
  }
  problem.parts = goal.parts();
  problem.replicas = goal.replication() == v1::Throughput::NONE ? 1 : 0;
  problem.replicates_per_part = goal.replication() == v1::Throughput::PER_PART;
  problem.max_parts_per_device = std::max(1, goal.max_parts_per_device());
  if (problem.replicates_per_part && problem.SharesDevices()) {
    return InvalidField("throughput.max_parts_per_device", "must be 1 with PER_PART replication");
  }
  return absl::OkStatus();
}

absl::Status ReadSchedule(v1::Schedule schedule, Problem& problem,
                          std::vector<std::string>& assumptions) {
  constexpr char kField[] = "training.schedule";
  if (!v1::Schedule_IsValid(schedule)) {
    return InvalidField(kField, "must be GPIPE, ONE_F_ONE_B, INTERLEAVED or ZERO_BUBBLE");
  }
  const bool interleaves = problem.goal == Goal::kThroughput && problem.SharesDevices();
  if (schedule == v1::SCHEDULE_UNSPECIFIED) {
    schedule = interleaves ? v1::INTERLEAVED : v1::ONE_F_ONE_B;
    assumptions.emplace_back(interleaves ? "The schedule is interleaved 1F1B."
                                         : "The schedule is 1F1B.");
  }
  problem.workload.schedule = static_cast<PipelineSchedule>(schedule);
  if (!problem.RunsInRounds()) {
    if (!interleaves) return absl::OkStatus();
    return InvalidField(kField,
                        "must be INTERLEAVED or ZERO_BUBBLE, because "
                        "throughput.max_parts_per_device is over 1");
  }
  if (problem.goal != Goal::kThroughput || problem.replicates_per_part) {
    return InvalidField(kField, problem.replicates_per_part
                                    ? "must be GPIPE or ONE_F_ONE_B with PER_PART replication"
                                    : "must be GPIPE or ONE_F_ONE_B unless the goal is throughput");
  }
  if (schedule == v1::INTERLEAVED && !interleaves) {
    return InvalidField("throughput.max_parts_per_device",
                        "must be at least 2, because training.schedule is INTERLEAVED");
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ReadGoal(const v1::PartitionRequest& request, Problem& problem,
                      std::vector<std::string>& assumptions) {
  if (request.has_fit() || request.has_latency()) {
    problem.goal = request.has_fit() ? Goal::kFit : Goal::kLatency;
    problem.replicas = request.fit().saturate() ? 0 : 1;
    problem.max_parts_per_device = kUnlimited;
  } else if (request.has_fusion()) {
    problem.goal = Goal::kFusion;
  } else {
    ABSL_RETURN_IF_ERROR(ReadThroughput(request.throughput(), problem));
  }
  if (!request.variants().empty() && !(request.has_fit() && request.has_graph())) {
    return InvalidField("variants", "apply only to the fit goal, beside a graph");
  }
  if (!problem.workload.training) return absl::OkStatus();
  if (request.has_latency()) {
    return InvalidField("inference",
                        "is required by the latency goal, which times one forward pass");
  }
  return ReadSchedule(request.training().schedule(), problem, assumptions);
}

}  // namespace shardplan
