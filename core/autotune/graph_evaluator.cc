#include "core/autotune/graph_evaluator.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include "absl/status/status_macros.h"
#include "core/cost/memory.h"
#include "core/partition/pipeline/throughput.h"

namespace shardplan::autotune {
namespace {

constexpr int64_t kAmpleBytes = int64_t{1} << 62;

Site SiteOf(const Cluster& cluster, const std::vector<DeviceId>& devices) {
  Site site = {.types = {}, .host_devices = 0};
  for (int rank = 0; rank < std::ssize(devices); ++rank) {
    const Device& device = cluster.devices[devices[rank]];
    if (!std::ranges::contains(site.types, device.type)) site.types.push_back(device.type);
    if (rank + 1 == std::ssize(devices) || cluster.devices[devices[rank + 1]].host != device.host) {
      site.host_devices = std::gcd(site.host_devices, rank + 1);
    }
  }
  return site;
}

GraphPlan Describe(const Job& job, const Problem& problem, const Solution& solution) {
  const Graph& graph = problem.graph;
  GraphPlan plan;
  Table<TensorId, PartId> holders(graph.tensors.size());
  std::map<TensorId, std::vector<PartId>> tied;
  for (const PartId part : solution.placement.ids()) {
    const std::vector<DeviceId>& devices = solution.placement[part];
    const PartScore& score = solution.score.parts[part];
    plan.devices.append_range(devices);
    GraphPlan::Stage& stage = plan.stages.emplace_back();
    stage.site = SiteOf(job.cluster, devices);
    stage.capacity = kInfinity;
    for (const DeviceTypeId type : stage.site.types) {
      stage.capacity =
          std::min(stage.capacity, static_cast<double>(*job.cluster.types[type].memory_bytes));
    }
    const NodeCosts& costs = problem.costs[problem.processor_of[stage.site.types[0]]];
    std::vector<std::string_view>& names = plan.nodes.emplace_back();
    double once = 0;
    double again = 0;
    double weight_bytes = 0;
    ModuleId layer;
    for (const NodeId id : solution.split->nodes()[part]) {
      const Node& node = graph.nodes[id];
      names.push_back(node.name);
      if (std::exchange(layer, node.layer) != node.layer || stage.groups.empty())
        stage.groups.emplace_back();
      GraphPlan::Group& group = stage.groups.back();
      const double recomputed =
          score.recomputes && IsRecomputed(node) ? costs[id].forward_seconds : 0;
      group.forward_seconds += costs[id].forward_seconds;
      group.backward_seconds += costs[id].backward_seconds + recomputed;
      once += costs[id].seconds();
      again += recomputed;
      if (costs[id].memory_is_stated) continue;
      for (const TensorId weight : graph.weights[id]) {
        const PartId earlier = std::exchange(holders[weight], part);
        if (earlier == part) continue;
        if (earlier.valid()) tied.try_emplace(weight, 1, earlier).first->second.push_back(part);
        group.weights.Add(graph.tensors[weight], job.workload);
        weight_bytes += graph.tensors[weight].bytes;
      }
    }
    const Footprint& footprint = score.footprint;
    stage.cost.recompute = again > 0 ? score.compute_seconds * again / (once + again) : 0;
    stage.cost.compute = score.compute_seconds - stage.cost.recompute;
    stage.cost.communication = score.transfer_seconds;
    stage.cost.parameters =
        std::max(0.0, footprint.parameters - weight_bytes);  // What profiles state.
    stage.cost.stash.bytes = footprint.Activations(score.in_flight) + footprint.buffers;
  }
  for (const auto& [weight, parts] : tied) {
    std::vector<DeviceId> group;
    group.reserve(parts.size());
    for (const PartId part : parts) group.push_back(solution.placement[part][0]);
    const Traffic traffic = job.workload.GradientAllReduce(
        job.workload.Trained(graph.tensors[weight]).elements, static_cast<int>(group.size()));
    for (const PartId part : parts)
      plan.stages[part.value()].cost.synchronization +=
          TransferSeconds(traffic, GroupLink(job.cluster, group));
  }
  if (solution.score.objective > 0)
    plan.bound_share = solution.lower_bound / solution.score.objective;
  return plan;
}

void SetChoices(const Job& job, const Layout& layout, Problem& problem) {
  problem.parts = layout.pipeline;
  problem.replicas = layout.data;
  problem.recompute =
      layout.recompute == Recompute::kFull ? RecomputePolicy::kAlways : RecomputePolicy::kNever;
  problem.workload = job.workload;
  problem.workload.micro_batches = job.batch / layout.micro_batch;
  problem.workload.schedule = *layout.schedule;
}

// With `ample`, as if every device had room for anything.
absl::StatusOr<GraphPlan> FindSplit(const Job& job, bool ample, const CutLimits& limits,
                                    Problem& problem, const Cancellation& cancellation) {
  for (const DeviceTypeId type : job.cluster.types.ids()) {
    const double allowance = job.calibration.Allowance(
        static_cast<double>(job.cluster.types[type].memory_bytes.value_or(0)));
    problem.cluster.types[type].memory_bytes =
        ample ? kAmpleBytes : static_cast<int64_t>(std::min<double>(kAmpleBytes, allowance));
  }
  MemoryReplay replay(problem.graph, problem.workload);
  ABSL_ASSIGN_OR_RETURN(const Solution solution,
                        MaximizeThroughput(problem, replay, cancellation, limits));
  return Describe(job, problem, solution);
}

}  // namespace

Estimate GraphPlan::Score(const Job& job, const Layout& layout) const {
  StepTotals totals(job.calibration);
  for (const Stage& stage : stages) {
    StageCost cost = stage.cost;
    for (const Group& group : stage.groups) {
      StageCost worst;
      for (const DeviceTypeId type : stage.site.types) {
        StageCost own;
        AddWeights(job, layout, stage.site, job.cluster.types[type], group.weights, 1,
                   group.forward_seconds, group.backward_seconds, own);
        worst.Raise(own);
      }
      cost.Add(worst, 1);
    }
    cost.Calibrate(job.calibration);
    totals.AddStage(cost, stage.capacity);
  }
  return totals.Finish(layout.MicroBatches(job.batch), 1);
}

absl::StatusOr<std::optional<GraphPlan>> ProposePlan(const Job& job, const Layout& layout,
                                                     bool must_fit, Problem& problem,
                                                     const Cancellation& cancellation) {
  SetChoices(job, layout, problem);
  if (layout.zero_stage >= 1) problem.workload.state_bytes /= layout.data_shard;
  if (layout.zero_stage >= 2) problem.workload.gradient_bytes /= layout.data_shard;
  absl::StatusOr<GraphPlan> plan = FindSplit(job, /*ample=*/false, {}, problem, cancellation);
  // Partition cannot shard weights. Where they do not fit whole, the split is made without regard
  // to memory, and `Score` judges it.
  if (!plan.ok() && !absl::IsCancelled(plan.status()) && (!must_fit || layout.zero_stage == 3))
    plan = FindSplit(job, /*ample=*/true, {}, problem, cancellation);
  if (must_fit && absl::IsFailedPrecondition(plan.status())) return std::nullopt;
  return plan;
}

absl::StatusOr<std::optional<GraphPlan>> SketchPlan(const Job& job, const Layout& layout,
                                                    Problem& problem,
                                                    const Cancellation& cancellation) {
  constexpr CutLimits kOneOrder = {.coarse_chain = 64, .fine_chain = 256, .all_landmarks = 0};
  SetChoices(job, layout, problem);
  absl::StatusOr<GraphPlan> plan = FindSplit(job, /*ample=*/true, kOneOrder, problem, cancellation);
  if (absl::IsResourceExhausted(plan.status()))
    plan = FindSplit(job, /*ample=*/true, {}, problem, cancellation);
  if (absl::IsFailedPrecondition(plan.status())) return std::nullopt;
  return plan;
}

}  // namespace shardplan::autotune
