#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/cancellation.h"
#include "core/partition/evaluator.h"
#include "core/partition/problem.h"
#include "shardplan/v1/partition.pb.h"

namespace shardplan {

// The solution in the API's terms, with the request's names.
absl::StatusOr<v1::PartitionResponse> DescribeSolution(const v1::PartitionRequest& request,
                                                       const Problem& problem,
                                                       const Solution& solution,
                                                       const std::vector<std::string>& assumptions,
                                                       const Cancellation& cancellation);

}  // namespace shardplan
