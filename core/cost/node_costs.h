// What each node of a graph costs on one processor: its profile if it has one, else an estimate.
#pragma once

#include <span>

#include "absl/status/statusor.h"
#include "core/base/cancellation.h"
#include "core/base/index.h"
#include "core/hardware/cluster.h"
#include "core/model/graph.h"

namespace shardplan {

struct NodeCost {
  double forward_seconds = 0;
  double backward_seconds = 0;  // 0 in inference.
  double stated_bytes = 0;      // What its profile says that it holds.
  bool memory_is_stated = false;
  bool is_estimate = false;  // Of its time.
  bool is_untimed = false;   // A figure for the estimate is missing, so its times are 0.
  bool supported = false;    // If not, the rest is zero.

  double seconds() const { return forward_seconds + backward_seconds; }
};

using NodeCosts = Table<NodeId, NodeCost>;

// Whether the node computes the gradient of a weight.
bool Trains(const Graph& graph, NodeId node);

// What the weights' gradients take: half the backward pass of each node that computes one.
double DeferrableSeconds(const Graph& graph, const NodeCosts& costs, std::span<const NodeId> nodes);

// With `needs_times`, INVALID_ARGUMENT if an estimate needs a figure that the type lacks. Where a
// step adds up several micro-batches, `accumulated_bytes` is the size of a parameter's summed
// gradient.
absl::StatusOr<NodeCosts> PriceNodes(const Graph& graph, const Cluster& cluster, DeviceTypeId type,
                                     bool training, const Cancellation& cancellation = {},
                                     double accumulated_bytes = 0, bool needs_times = true);

}  // namespace shardplan
