// How far a plan may be from the best: the share of its objective that is above its lower bound.
#pragma once

#include <algorithm>
#include <optional>
#include <set>

#include "shardplan/v1/autotune.pb.h"
#include "shardplan/v1/partition.pb.h"
#include "shardplan/v1/redistribute.pb.h"

namespace shardplan::server {

// From 0 to 1, in any unit. A plan that costs nothing has no gap.
inline double Gap(double objective, double lower_bound) {
  return objective > lower_bound ? 1 - lower_bound / objective : 0;
}

// The fit goal bounds its devices too, and the wider gap counts.
inline std::optional<double> GapOf(const v1::PartitionResponse& response) {
  const double gap = Gap(response.objective(), response.lower_bound());
  if (response.devices_lower_bound() == 0) return gap;
  std::set<int> devices;  // Of the first replica.
  for (const v1::Part& part : response.parts()) devices.insert(part.devices(0));
  return std::max(gap, Gap(static_cast<double>(devices.size()), response.devices_lower_bound()));
}

inline std::optional<double> GapOf(const v1::RedistributeResponse& response) {
  return Gap(response.cost().received_bytes(), response.cost().floor_bytes());
}

inline std::optional<double> GapOf(const v1::AutoTuneResponse& /*response*/) {
  return std::nullopt;
}

}  // namespace shardplan::server
