#pragma once

#include <optional>

#include "absl/status/status.h"
#include "core/partition/problem.h"
#include "shardplan/v1/partition.pb.h"

namespace shardplan {

// Fills in the problem's units and fixed parts from colocation labels, `keep_whole` and
// `fixed_parts`. Whatever lies on a path between two nodes of a unit joins it. Needs the rest of
// the problem but its costs.
absl::Status ReadConstraints(const v1::PartitionRequest& request, Problem& problem);

// A copy whose plans are among those of a problem that shares devices, as long as no device is
// fixed for two parts. Null if colocation then merges fixed parts.
std::optional<Problem> WithOnePartOnEachDevice(const Problem& shared);

}  // namespace shardplan
