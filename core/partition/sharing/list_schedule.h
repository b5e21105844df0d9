#pragma once

#include <optional>

#include "core/base/budget.h"
#include "core/partition/sharing/task.h"

namespace shardplan::sharing {

// Each unit, most urgent first, on the site where it would end soonest and that has room for it.
std::optional<Assignment> ListSchedule(const Task& task, Budget& budget);

}  // namespace shardplan::sharing
