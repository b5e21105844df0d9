#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "core/partition/problem.h"

namespace shardplan {

// Fills in the problem's goal, with its options and its schedule. Needs its workload.
absl::Status ReadGoal(const v1::PartitionRequest& request, Problem& problem,
                      std::vector<std::string>& assumptions);

}  // namespace shardplan
