#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "shardplan/v1/partition.pb.h"

namespace shardplan::cli {

// A plan as a web page: its parts, each device's memory and the timeline, where the goal has them.
// Of a large plan it shows a sample, and says so; the page stays under about 1 MB.
absl::StatusOr<std::string> PartitionPage(std::string_view title,
                                          const v1::PartitionRequest& request,
                                          const v1::PartitionResponse& plan);

}  // namespace shardplan::cli
