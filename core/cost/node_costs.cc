#include "core/cost/node_costs.h"

#include <algorithm>
#include <string>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "core/base/errors.h"
#include "core/cost/node_work.h"
#include "core/cost/operator_time.h"
#include "core/hardware/catalog.h"
#include "shardplan/v1/model.pb.h"

namespace shardplan {
namespace {

class NodePricer {
 public:
  NodePricer(const Graph& graph, const Cluster& cluster, DeviceTypeId type, bool training,
             double accumulated_bytes, bool needs_times)
      : graph_(graph),
        cluster_(cluster),
        type_(type),
        processor_(cluster.types[type].processor),
        in_catalog_(FindInCatalog(processor_.kind) != nullptr),
        training_(training),
        accumulated_bytes_(accumulated_bytes),
        needs_times_(needs_times) {}

  absl::StatusOr<NodeCost> Price(NodeId id) {
    const Node& node = graph_.nodes[id];
    const auto& kinds = node.source->device_kinds();
    NodeCost cost;
    cost.supported = processor_.Supports(node.source->op()) &&
                     (kinds.empty() || std::ranges::any_of(kinds, [&](const auto& kind) {
                        return IsOwnKind(kind);
                      }));
    if (!cost.supported) return cost;
    ABSL_ASSIGN_OR_RETURN(const v1::Profile* profile, FindProfile(node));
    if (profile == nullptr) return Estimate(id, cost);
    cost.forward_seconds = profile->forward_seconds();
    if (training_ && node.has_backward) {
      cost.backward_seconds = profile->has_backward_seconds() ? profile->backward_seconds()
                                                              : 2 * profile->forward_seconds();
    }
    cost.memory_is_stated = profile->has_memory_bytes();
    cost.stated_bytes = static_cast<double>(profile->memory_bytes());
    return cost;
  }

 private:
  bool IsOwnKind(std::string_view kind) {
    if (kind == processor_.kind) return true;
    if (!in_catalog_) return false;
    const auto [entry, added] = own_kinds_.try_emplace(kind, false);
    if (added) entry->second = CanonicalKind(kind) == processor_.kind;
    return entry->second;
  }

  absl::StatusOr<const v1::Profile*> FindProfile(const Node& node) {
    const v1::Profile* found = nullptr;
    for (const auto& [kind, profile] : node.source->profiles()) {
      if (!IsOwnKind(kind)) continue;
      if (found != nullptr) {
        return InvalidField(absl::StrCat("graph.nodes[", node.position, "].profiles"),
                            absl::StrCat("has two entries for ", processor_.kind));
      }
      found = &profile;
    }
    return found;
  }

  absl::StatusOr<NodeCost> Estimate(NodeId id, NodeCost cost) const {
    const Work forward = ForwardWork(graph_, id);
    const bool lacks_flops = forward.flops > 0 && processor_.flops.per_second == 0;
    if (lacks_flops || (forward.bytes > 0 && processor_.memory_bandwidth.per_second == 0)) {
      cost.is_untimed = true;
      if (!needs_times_) return cost;
      return cluster_.MissingFigure(
          type_, lacks_flops ? "flops_per_second" : "memory_bytes_per_second",
          absl::StrCat("for node ", Quoted(graph_.nodes[id].name), ", which has no profile"));
    }
    if (forward.precision == Precision::kFp8 && processor_.fp8_flops.per_second == 0) {
      return NodeCost();
    }
    cost.is_estimate = true;
    cost.forward_seconds = OperatorSeconds(forward, processor_);
    if (training_ && graph_.nodes[id].has_backward) {
      cost.backward_seconds = OperatorSeconds(BackwardWork(graph_, id, forward), processor_);
      for (const TensorId id_of_weight : graph_.weights[id]) {
        const Tensor& weight = graph_.tensors[id_of_weight];
        if (!weight.has_gradient || !RunsKernel(*graph_.nodes[id].source)) continue;
        cost.backward_seconds +=
            AccumulationSeconds(weight.elements() * accumulated_bytes_, processor_);
      }
    }
    return cost;
  }

  const Graph& graph_;
  const Cluster& cluster_;
  const DeviceTypeId type_;
  const Processor& processor_;
  const bool in_catalog_;
  const bool training_;
  const double accumulated_bytes_;
  const bool needs_times_;
  absl::flat_hash_map<std::string_view, bool> own_kinds_;
};

}  // namespace

bool Trains(const Graph& graph, NodeId node) {
  return RunsKernel(*graph.nodes[node].source) &&
         std::ranges::any_of(graph.weights[node],
                             [&](TensorId id) { return graph.tensors[id].has_gradient; });
}

double DeferrableSeconds(const Graph& graph, const NodeCosts& costs,
                         std::span<const NodeId> nodes) {
  double seconds = 0;
  for (const NodeId node : nodes)
    seconds += Trains(graph, node) ? costs[node].backward_seconds / 2 : 0;
  return seconds;
}

absl::StatusOr<NodeCosts> PriceNodes(const Graph& graph, const Cluster& cluster, DeviceTypeId type,
                                     bool training, const Cancellation& cancellation,
                                     double accumulated_bytes, bool needs_times) {
  NodePricer pricer(graph, cluster, type, training, accumulated_bytes, needs_times);
  NodeCosts costs(graph.nodes.size());
  for (const NodeId node : graph.nodes.ids()) {
    if (cancellation.cancelled()) return absl::CancelledError();
    ABSL_ASSIGN_OR_RETURN(costs[node], pricer.Price(node));
  }
  return costs;
}

}  // namespace shardplan
