#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "shardplan/v1/partition.pb.h"

namespace shardplan::cli {

// The plan's timeline in the Trace Event Format, which Perfetto opens: a process for each device,
// and a slice for each pass with its transfers inside. Refuses a plan that has no times.
absl::StatusOr<std::string> PerfettoTrace(const v1::PartitionRequest& request,
                                          const v1::PartitionResponse& plan);

}  // namespace shardplan::cli
