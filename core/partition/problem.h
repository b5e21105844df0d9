// A validated Partition request. Searches see only this.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/api_types.h"
#include "core/base/cancellation.h"
#include "core/base/index.h"
#include "core/cost/node_costs.h"
#include "core/cost/schedule.h"
#include "core/cost/workload.h"
#include "core/hardware/cluster.h"
#include "core/model/graph.h"
#include "core/partition/units.h"

namespace shardplan {

using ProcessorId = Index<struct ProcessorTag>;
using FixedId = Index<struct FixedTag>;

inline constexpr int kMaxParts = 4096;

enum class Goal : uint8_t { kThroughput, kFit, kLatency, kFusion };

enum class RecomputePolicy : uint8_t { kIfNeeded, kNever, kAlways };

struct FixedPart {
  std::vector<DeviceId> devices;  // Empty: the planner chooses.
  RecomputePolicy recompute = RecomputePolicy::kIfNeeded;
  int threads = 0;  // 0: the planner chooses.
};

// The graph at other shapes, with the same indices.
struct Variant {
  Graph graph;
  Table<ProcessorId, NodeCosts> costs;
};

struct Problem {
  Graph graph;
  Cluster cluster;
  Workload workload;
  Goal goal = Goal::kThroughput;
  RecomputePolicy recompute = RecomputePolicy::kNever;  // Of every part that is not fixed.
  int parts = 0;                                        // 0: any number.
  int replicas = 0;                                     // Likewise.
  bool replicates_per_part = false;
  int max_parts_per_device = 1;

  // Device types that differ only in memory or links share a processor. A type with no available
  // device has none.
  Table<DeviceTypeId, ProcessorId> processor_of;
  Table<ProcessorId, NodeCosts> costs;
  std::vector<Variant> variants;

  // What `keep_whole` and `fixed_parts` tie together, and where a device has one part, colocation.
  // No unit holds two fixed parts.
  Units units;
  Table<FixedId, FixedPart> fixed_parts;
  Table<NodeId, FixedId> fixed_of;
  // Where a device has several parts: nodes that share one, each with the first of its label.
  std::vector<std::pair<NodeId, NodeId>> colocated;

  bool SharesDevices() const { return max_parts_per_device > 1; }
  // Whether the devices take the parts in turn, and the micro-batches in rounds.
  bool RunsInRounds() const { return workload.schedule >= PipelineSchedule::kInterleaved; }
  // The fixed part in a unit, if any.
  FixedId FixedIn(std::span<const NodeId> unit) const;

  // For each device, whether a fixed part lists it.
  Table<DeviceId, bool> PinnedDevices() const;
  ProcessorId ProcessorOf(DeviceId device) const {
    return processor_of[cluster.devices[device].type];
  }
  double Capacity(DeviceTypeId type) const {
    return static_cast<double>(cluster.types[type].memory_bytes.value_or(0));
  }
  RecomputePolicy PolicyOf(FixedId fixed) const {
    return fixed.valid() ? fixed_parts[fixed].recompute : recompute;
  }
};

// `graph` is the request's, or its transformer's. Both must outlive the problem. Appends the
// defaults that it applies to `assumptions`.
absl::StatusOr<Problem> ReadProblem(const v1::PartitionRequest& request, const v1::Graph& graph,
                                    std::vector<std::string>& assumptions,
                                    const Cancellation& cancellation = {});

// What the nodes of the problem's graph, or of a variant of it, cost on each of its processors.
absl::StatusOr<Table<ProcessorId, NodeCosts>> PriceOnEachProcessor(
    const Problem& problem, const Graph& graph, const Cancellation& cancellation);

}  // namespace shardplan
