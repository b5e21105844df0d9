#include "core/partition/response.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/status/status_macros.h"
#include "core/base/errors.h"
#include "core/base/fingerprint.h"
#include "core/base/provenance.h"

namespace shardplan {
namespace {

void DescribeMemory(const PartScore& score, v1::Memory& memory) {
  // Rounding down keeps the sum within a capacity that the exact sum is within.
  const auto whole = [](double bytes) { return static_cast<int64_t>(bytes); };
  const Footprint& footprint = score.footprint;
  memory.set_parameter_bytes(whole(footprint.parameters));
  memory.set_gradient_bytes(whole(footprint.gradients));
  memory.set_optimizer_bytes(whole(footprint.optimizer));
  memory.set_activation_bytes(whole(footprint.Activations(score.in_flight)));
  memory.set_buffer_bytes(whole(footprint.buffers));
  memory.set_peak_bytes(memory.parameter_bytes() + memory.gradient_bytes() +
                        memory.optimizer_bytes() + memory.activation_bytes() +
                        memory.buffer_bytes());
  memory.set_capacity_bytes(whole(score.capacity));
}

void DescribeParts(const Graph& graph, const Solution& solution, v1::PartitionResponse& response) {
  for (const PartId id : solution.placement.ids()) {
    const PartScore& score = solution.score.parts[id];
    v1::Part& part = *response.add_parts();
    for (const NodeId node : solution.split->nodes()[id]) part.add_nodes(graph.nodes[node].name);
    for (const DeviceId device : solution.placement[id]) part.add_devices(device.value());
    part.set_recompute(score.recomputes ? v1::FULL : v1::NONE);
    part.set_compute_seconds(score.compute_seconds);
    part.set_backward_seconds(score.backward_seconds);
    part.set_transfer_seconds(score.transfer_seconds);
    part.set_synchronization_seconds(score.synchronization_seconds);
    part.set_optimizer_seconds(score.optimizer_seconds);
    part.set_start_seconds(score.start_seconds);
    part.set_threads(score.threads);
    DescribeMemory(score, *part.mutable_memory());
  }
}

// Gives each part the outermost modules that it holds whole.
void DescribeModules(const Graph& graph, const Split& split, v1::PartitionResponse& response) {
  const PartId several(split.nodes().size());
  Table<ModuleId, PartId> holders(graph.modules.size());
  const auto add = [&](ModuleId module, PartId part) {
    holders[module] = !holders[module].valid() || holders[module] == part ? part : several;
  };
  for (const PartId part : split.nodes().ids()) {
    for (const NodeId node : split.nodes()[part]) add(graph.nodes[node].module, part);
  }
  for (const ModuleId module : holders.ids().reversed()) {
    if (module != ModuleTree::kRoot) add(graph.modules.parent(module), holders[module]);
  }
  holders[ModuleTree::kRoot] = several;
  for (const ModuleId module : holders.ids()) {
    if (holders[module] == several || holders[graph.modules.parent(module)] != several) continue;
    response.mutable_parts(holders[module].value())->add_modules(graph.modules.path(module));
  }
}

// Parts without devices, each with what it reads and what outlives it.
void DescribeClusters(const Graph& graph, const Split& split, bool training,
                      const Cancellation& cancellation, v1::PartitionResponse& response) {
  Table<TensorId, bool> outlives(graph.tensors.size());
  for (const Split::Crossing& crossing : split.crossings()) outlives[crossing.tensor] = true;
  for (const NodeId node : IndexRange<NodeId>(training ? graph.nodes.size() : 0)) {
    for (const TensorId tensor : graph.saved[node]) outlives[tensor] = true;
  }
  Table<TensorId, PartId> last_users(graph.tensors.size());
  for (const PartId id : split.nodes().ids()) {
    v1::Part& part = *response.add_parts();
    for (const NodeId node : split.nodes()[id]) {
      if (cancellation.cancelled()) return;
      part.add_nodes(graph.nodes[node].name);
      for (const TensorId input : graph.inputs[node]) {
        if (std::exchange(last_users[input], id) != id) part.add_inputs(graph.tensors[input].name);
      }
      for (const TensorId output : graph.outputs[node]) {
        last_users[output] = id;
        const Tensor& tensor = graph.tensors[output];
        if (outlives[output] || tensor.is_output) part.add_outputs(tensor.name);
      }
    }
  }
}

absl::Status DescribeEdges(const Graph& graph, const Split& split, const Cancellation& cancellation,
                           v1::PartitionResponse& response) {
  if (split.cut_bytes() > 0x1p62) {
    return LimitExceeded("graph.tensors", "the best plan moves over 2^62 bytes between its parts");
  }
  using Delivery = std::pair<PartId, TensorId>;
  const auto sent = Lists<PartId, Delivery>::Collect(split.nodes().size(), [&](const auto& emit) {
    for (const Split::Crossing& crossing : split.crossings()) {
      for (const PartId to : crossing.to) emit(crossing.from, {to, crossing.tensor});
    }
  });
  std::vector<Delivery> deliveries;
  for (const PartId from : sent.ids()) {
    deliveries.assign_range(sent[from]);
    if (!std::ranges::is_sorted(deliveries)) std::ranges::sort(deliveries);
    v1::Edge* edge = nullptr;
    for (const auto& [to, id] : deliveries) {
      if (cancellation.cancelled()) return absl::CancelledError();
      if (edge == nullptr || edge->to_part() != to.value()) {
        edge = response.add_edges();
        edge->set_from_part(from.value());
        edge->set_to_part(to.value());
      }
      const auto bytes = static_cast<int64_t>(graph.tensors[id].bytes);
      edge->add_tensors(graph.tensors[id].name);
      edge->set_bytes(edge->bytes() + bytes);
      response.set_cut_bytes(response.cut_bytes() + bytes);
    }
  }
  return absl::OkStatus();
}

void DescribeTraining(const v1::PartitionRequest& request, const Problem& problem,
                      const Score& score, v1::Training& training) {
  const Workload& workload = problem.workload;
  training = request.training();
  training.set_micro_batches(workload.micro_batches);
  if (request.has_transformer())
    training.set_micro_batch_size(std::max(1, training.micro_batch_size()));
  const bool nothing_interleaves = problem.workload.schedule == PipelineSchedule::kInterleaved &&
                                   score.devices == score.parts.size();
  training.set_schedule(nothing_interleaves ? v1::ONE_F_ONE_B
                                            : static_cast<v1::Schedule>(problem.workload.schedule));
  training.mutable_optimizer()->set_gradient_bytes(workload.gradient_bytes);
  training.mutable_optimizer()->set_state_bytes(workload.state_bytes);
}

// Of all that ranks must agree on in order to run the plan together.
Fingerprint FingerprintOf(const v1::PartitionResponse& response) {
  Fingerprint fingerprint;
  fingerprint.Add(response.training().micro_batches());
  fingerprint.Add(response.training().micro_batch_size());
  fingerprint.Add(response.training().schedule());
  for (const v1::Part& part : response.parts()) {
    fingerprint.Add(part.nodes_size());
    for (const std::string& node : part.nodes()) fingerprint.Add(node);
    fingerprint.Add(part.devices_size());
    for (const int device : part.devices()) fingerprint.Add(device);
    fingerprint.Add(part.recompute());
    if (part.threads() != 0) fingerprint.Add(part.threads());
  }
  return fingerprint;
}

}  // namespace

absl::StatusOr<v1::PartitionResponse> DescribeSolution(const v1::PartitionRequest& request,
                                                       const Problem& problem,
                                                       const Solution& solution,
                                                       const std::vector<std::string>& assumptions,
                                                       const Cancellation& cancellation) {
  v1::PartitionResponse response;
  if (problem.goal == Goal::kFusion) {
    DescribeClusters(problem.graph, *solution.split, !request.has_inference(), cancellation,
                     response);
  } else {
    DescribeParts(problem.graph, solution, response);
  }
  if (cancellation.cancelled()) return absl::CancelledError();
  DescribeModules(problem.graph, *solution.split, response);
  ABSL_RETURN_IF_ERROR(DescribeEdges(problem.graph, *solution.split, cancellation, response));
  response.set_objective(solution.score.objective);
  response.set_lower_bound(solution.lower_bound);
  response.set_bottleneck_seconds(solution.score.bottleneck_seconds);
  response.set_devices_lower_bound(solution.devices_lower_bound);
  if (problem.goal == Goal::kLatency) response.set_latency_seconds(solution.score.objective);
  if (problem.workload.training) {
    if (problem.goal == Goal::kThroughput) response.set_step_seconds(solution.score.objective);
    DescribeTraining(request, problem, solution.score, *response.mutable_training());
  }
  DescribeProvenance(FingerprintOf(response), assumptions, *response.mutable_provenance());
  return response;
}

}  // namespace shardplan
