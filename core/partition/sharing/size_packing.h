#pragma once

#include <optional>
#include <vector>

#include "core/partition/sharing/task.h"

namespace shardplan::sharing {

// Each bundle, largest first, on the first site with room for its weights, or else on the emptiest.
// Null if some bundle runs on none of `sites`.
std::optional<Assignment> PackBySize(const Task& task, const std::vector<SiteId>& sites);

// Pinned sites first, as every plan has them.
std::vector<SiteId> RoomiestSites(const Sites& sites, int count);

}  // namespace shardplan::sharing
