// What the table and the page both say of a Partition plan.
#pragma once

#include <algorithm>
#include <functional>
#include <numeric>
#include <string>
#include <string_view>
#include <vector>

#include "client/cli/hardware_summary.h"
#include "shardplan/v1/partition.pb.h"

namespace shardplan::cli {

struct PlanSummary {
  HardwareSummary hardware;
  std::string_view measure;  // What the goal minimises, such as "Training step".
  std::string objective;     // With its unit, as is `lower_bound`.
  std::string lower_bound;
  std::string gap;             // Such as "gap 1.25%" or "proven optimal".
  int devices = 0;             // Over all replicas.
  int replicas = 0;            // Of every part; 0 if their numbers differ.
  std::string devices_remark;  // Such as "2 replicas of 4, proven fewest". May be empty.
  int fused_parts = 0;         // Those of several nodes.
};

PlanSummary Summarize(const v1::PartitionRequest& request, const v1::PartitionResponse& plan);

// Not a fusion plan, nor a fit on devices whose speed is unknown.
bool HasTimes(const v1::PartitionResponse& plan);

std::string_view ScheduleName(v1::Schedule schedule);

// The part's modules, or if it holds none whole, its nodes: in the lines of `WrapList`.
std::vector<std::string> Contents(const v1::Part& part);

// Up to `limit` of the indices below `count`: those of the largest sizes, in their own order.
std::vector<int> Largest(int limit, int count, const auto& size) {
  std::vector<int> indices(count);
  std::iota(indices.begin(), indices.end(), 0);
  std::ranges::stable_sort(indices, std::greater(), size);
  indices.resize(std::min(count, limit));
  std::ranges::sort(indices);
  return indices;
}

}  // namespace shardplan::cli
