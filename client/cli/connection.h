#pragma once

#include <optional>

#include "absl/status/statusor.h"
#include "client/cli/options.h"
#include "client/planner_client.h"

namespace shardplan::cli {

// A client for --server, if that is given. Refuses with `BadUsage`.
absl::StatusOr<std::optional<client::PlannerClient>> Connect(const Invocation& invocation);

}  // namespace shardplan::cli
