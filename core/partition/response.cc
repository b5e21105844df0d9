#include "core/partition/response.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "absl/status/status_macros.h"
#include "core/base/errors.h"
#include "core/base/fingerprint.h"
#include "core/base/version.h"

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

absl::Status DescribeEdges(const Graph& graph, const Split& split,
                           v1::PartitionResponse& response) {
  std::map<std::pair<PartId, PartId>, v1::Edge> edges;
  if (split.cut_bytes() > 0x1p62) {
    return LimitExceeded("graph.tensors", "the best plan moves over 2^62 bytes between its parts");
  }
  for (const Split::Crossing& crossing : split.crossings()) {
    const Tensor& tensor = graph.tensors[crossing.tensor];

    for (const PartId to : crossing.to) {
      v1::Edge& edge = edges[{crossing.from, to}];
      edge.add_tensors(tensor.name);
      edge.set_bytes(edge.bytes() + static_cast<int64_t>(tensor.bytes));
    }
  }
  for (auto& [ends, edge] : edges) {
    edge.set_from_part(ends.first.value());
    edge.set_to_part(ends.second.value());
    response.set_cut_bytes(response.cut_bytes() + edge.bytes());
    *response.add_edges() = std::move(edge);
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
  const bool nothing_interleaves =
      problem.schedule == PipelineSchedule::kInterleaved && score.devices == score.parts.size();
  training.set_schedule(nothing_interleaves ? v1::ONE_F_ONE_B
                                            : static_cast<v1::Schedule>(problem.schedule));
  training.mutable_optimizer()->set_gradient_bytes(workload.gradient_bytes);
  training.mutable_optimizer()->set_state_bytes(workload.state_bytes);
}

// Of all that ranks must agree on in order to run the plan together.
std::string FingerprintOf(const v1::PartitionResponse& response) {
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
  return fingerprint.Hex();
}

}  // namespace

absl::StatusOr<v1::PartitionResponse> DescribeSolution(
    const v1::PartitionRequest& request, const Problem& problem, const Solution& solution,
    const std::vector<std::string>& assumptions) {
  v1::PartitionResponse response;
  DescribeParts(problem.graph, solution, response);
  DescribeModules(problem.graph, *solution.split, response);
  ABSL_RETURN_IF_ERROR(DescribeEdges(problem.graph, *solution.split, response));
  response.set_objective(solution.score.objective);
  response.set_lower_bound(solution.lower_bound);
  response.set_bottleneck_seconds(solution.score.bottleneck_seconds);
  response.set_devices_lower_bound(solution.devices_lower_bound);
  if (problem.goal == Goal::kLatency) response.set_latency_seconds(solution.score.objective);
  if (problem.workload.training) {
    if (problem.goal == Goal::kThroughput) response.set_step_seconds(solution.score.objective);
    DescribeTraining(request, problem, solution.score, *response.mutable_training());
  }
  v1::Provenance& provenance = *response.mutable_provenance();
  provenance.set_planner_version(Version());
  provenance.set_fingerprint(FingerprintOf(response));
  provenance.mutable_assumptions()->Assign(assumptions.begin(), assumptions.end());
  return response;
}

}  // namespace shardplan
