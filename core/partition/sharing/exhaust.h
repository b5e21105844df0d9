// Branch and bound over every plan of a small problem.
#pragma once

#include "core/base/cancellation.h"
#include "core/partition/sharing/task.h"

namespace shardplan::sharing {

// Offers the judge whatever may beat its best. True if that proves the best optimal among plans
// without replicas, or that there is none; false if the problem is too large for that.
bool Exhaust(const Task& task, const Cancellation& cancellation);

}  // namespace shardplan::sharing
