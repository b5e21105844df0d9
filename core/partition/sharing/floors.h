// Lower bounds that hold however many parts a device has.
#pragma once

#include "core/partition/sharing/task.h"

namespace shardplan::sharing {

// For the busiest device's time over its replica count, with any number of replicas.
double BottleneckFloor(const Problem& problem, const Measures& measures,
                       const Suppliers& suppliers);

// From the devices' joint speed, and from the longest path with the transfers that memory forces.
double LatencyFloor(const Task& task);

// More than there are sites, if they cannot hold the model.
int DevicesFloor(const Task& task);

// From the cuts that memory forces on the path with the most weights.
double CutBytesFloor(const Task& task);

}  // namespace shardplan::sharing
