// A part's pace is its time for a micro-batch, weighted by its replicas. The objective is the
// slowest pace, plus in training the parts' times summed and the longest finish.
#pragma once

#include <algorithm>
#include <cmath>

#include "core/base/limits.h"
#include "core/cost/workload.h"

namespace shardplan::per_part {

inline double Pace(const Workload& workload, double seconds, int replicas) {
  return Objective(workload, replicas).slowest_weight * seconds;
}

// The fewest replicas with which a part keeps the pace; `kUnlimited` if none do.
inline int FewestReplicas(const Workload& workload, double seconds, double pace) {
  if (seconds <= 0) return 1;
  if (!workload.training) {
    return static_cast<int>(std::clamp<double>(std::ceil(seconds / pace), 1, kUnlimited));
  }
  const int each = static_cast<int>(std::min<double>(pace / seconds + 1, workload.micro_batches));
  return (workload.micro_batches - 1) / each + 1;
}

// The pace at which `Demand::SpeedFor` gives this speed.
inline double LeastPace(const Workload& workload, double work, double speed, double least_speed) {
  if (!workload.training) return work / speed;
  return std::max(0.0, workload.micro_batches * work / speed - work / least_speed);
}

}  // namespace shardplan::per_part
