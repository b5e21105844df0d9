// From an assignment of units to the parts of a plan.
#pragma once

#include <optional>
#include <vector>

#include "core/partition/sharing/task.h"

namespace shardplan::sharing {

struct Run {
  SiteId site;
  std::vector<UnitId> units;
  int threads = 0;
};

// Few parts, in an order in which they can run: one for each site wherever that is possible.
std::vector<Run> FormRuns(const Task& task, const Assignment& assignment);

// Drops empty runs, and splits others where the request asks for more parts.
Plan PlanOf(const Task& task, std::vector<Run> runs);

// The plan's devices must be the task's sites.
Assignment AssignmentOf(const Task& task, const Plan& plan);

// Moves units until fixed parts are on their devices and each bundle is on one site. False if some
// bundle has no such site.
bool MeetConstraints(const Task& task, Assignment& assignment);

}  // namespace shardplan::sharing
