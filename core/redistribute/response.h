#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/cancellation.h"
#include "core/redistribute/problem.h"
#include "core/redistribute/solver.h"
#include "shardplan/v1/redistribute.pb.h"

namespace shardplan::redistribute {

absl::Status DescribeSolution(const v1::RedistributeRequest& request, const Problem& problem,
                              const Solution& solution, const std::vector<std::string>& assumptions,
                              const Cancellation& cancellation, v1::RedistributeResponse& response);

}  // namespace shardplan::redistribute
