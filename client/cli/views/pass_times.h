#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "core/cost/rank_schedule.h"
#include "shardplan/v1/partition.pb.h"

namespace shardplan::cli {

// What each part's passes take. A plan does not state what the zero-bubble schedule puts off, so
// for that the request's nodes are priced again.
absl::StatusOr<std::vector<PassSeconds>> PassTimes(const v1::PartitionRequest& request,
                                                   const v1::PartitionResponse& plan);

}  // namespace shardplan::cli
