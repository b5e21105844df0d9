#pragma once

#include <string>
#include <string_view>

#include "client/cli/views/timeline.h"

namespace shardplan::cli {

// A plan as a web page: its parts, each device's memory and the timeline, where the goal has them.
// Of a large plan it shows a sample, and says so; the page stays under about 1 MB.
std::string PartitionPage(std::string_view title, const v1::PartitionResponse& plan, Goal goal);

}  // namespace shardplan::cli
