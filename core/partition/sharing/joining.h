#pragma once

#include <vector>

#include "core/partition/sharing/parts.h"

namespace shardplan::sharing {

// Joins a part to the one that it follows without a pause, where that delays nothing.
std::vector<Run> JoinedRuns(const Task& task, const Plan& plan, const Score& score);

}  // namespace shardplan::sharing
