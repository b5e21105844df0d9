#pragma once

#include "absl/status/status.h"
#include "core/base/cancellation.h"
#include "core/partition/problem.h"

namespace shardplan {

// Fills in `variants`. Needs the rest of the problem.
absl::Status ReadVariants(const v1::PartitionRequest& request, Problem& problem,
                          const Cancellation& cancellation);

}  // namespace shardplan
