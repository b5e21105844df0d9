#include "core/partition/problem.h"

#include <algorithm>
#include <limits>
#include <map>
#include <set>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "core/base/checks.h"
#include "core/base/errors.h"
#include "core/cost/optimizer.h"
#include "core/partition/constraints.h"
#include "core/partition/fixed_parts.h"
#include "core/partition/goal.h"
#include "core/partition/variants.h"

namespace shardplan {
namespace {

constexpr int kMaxMicroBatches = 1 << 24;
constexpr int kDefaultMicroBatchesPerDevice = 4;
constexpr int kMaxProcessors = 32;
constexpr int64_t kMaxNodeCosts = 16'000'000;

absl::Status ReadTraining(const v1::PartitionRequest& request, int device_count, Problem& problem,
                          std::vector<std::string>& assumptions) {
  const v1::Training& training = request.training();
  Workload& workload = problem.workload;
  workload.training = true;
  if (!request.has_training()) assumptions.emplace_back("The workload is training.");

  ABSL_RETURN_IF_ERROR(
      CheckRange("training.micro_batches", training.micro_batches(), 0, kMaxMicroBatches));
  workload.micro_batches = training.micro_batches();
  if (workload.micro_batches == 0) {
    workload.micro_batches = kDefaultMicroBatchesPerDevice * std::max(1, device_count);
    assumptions.push_back(absl::StrCat("A step has ", workload.micro_batches, " micro-batches: ",
                                       kDefaultMicroBatchesPerDevice, " for each device."));
  }
  ABSL_ASSIGN_OR_RETURN(problem.recompute, ReadRecompute(training.recompute(), "training.recompute",
                                                         RecomputePolicy::kIfNeeded));

  return ReadOptimizer(training.optimizer(), "training.optimizer", workload, assumptions);
}

absl::Status FindProcessors(const std::vector<DeviceId>& available, Problem& problem) {
  const Cluster& cluster = problem.cluster;
  std::set<DeviceTypeId> types;
  for (const DeviceId device : available) types.insert(cluster.devices[device].type);
  std::map<Processor, ProcessorId> ids;
  problem.processor_of = Table<DeviceTypeId, ProcessorId>(cluster.types.size());
  for (const DeviceTypeId type : types) {
    if (!cluster.types[type].memory_bytes) {
      return cluster.MissingFigure(type, "memory_bytes", "to know what fits");
    }
    problem.processor_of[type] =
        ids.try_emplace(cluster.types[type].processor, std::ssize(ids)).first->second;
  }
  const int64_t limit =
      std::min<int64_t>(kMaxProcessors, kMaxNodeCosts / problem.graph.nodes.size());
  if (std::ssize(ids) > limit) {
    return LimitExceeded("inventory.hosts",
                         absl::StrCat("has ", ids.size(), " devices that differ in kind, speed or ",
                                      "operators; the limit for this graph is ", limit));
  }
  return absl::OkStatus();
}

// Whether some plan could move bytes between devices.
bool MayCommunicate(const Problem& problem) {
  const Graph& graph = problem.graph;
  for (const TensorId id : graph.tensors.ids()) {
    const Tensor& tensor = graph.tensors[id];
    const bool may_cross =
        problem.parts != 1 && !graph.readers[id].empty() && tensor.writer.valid();
    const bool may_synchronize =
        problem.workload.Trained(tensor).elements > 0 &&
        (problem.replicas != 1 || (problem.parts != 1 && graph.readers[id].size() > 1));
    if (tensor.bytes > 0 && (may_cross || may_synchronize)) return true;
  }
  return false;
}

absl::Status RequireLinks(const std::vector<DeviceId>& available, const Problem& problem) {
  if (problem.goal == Goal::kFit) return absl::OkStatus();
  const DeviceTypeId type = problem.cluster.FirstWithoutLink(available);
  if (!type.valid() || !MayCommunicate(problem)) return absl::OkStatus();
  return problem.cluster.MissingFigure(type, "link", "to price transfers");
}

void NoteEstimates(const Problem& problem, std::vector<std::string>& assumptions) {
  const Graph& graph = problem.graph;
  std::set<std::string> notes;
  for (const DeviceTypeId type : problem.processor_of.ids()) {
    if (!problem.processor_of[type].valid()) continue;
    const Processor& processor = problem.cluster.types[type].processor;
    const auto estimates =
        std::ranges::count_if(problem.costs[problem.processor_of[type]], &NodeCost::is_estimate);
    if (estimates > 0) {
      notes.insert(absl::StrCat("On ", Quoted(processor.kind), ", the times of ", estimates, " of ",
                                graph.nodes.size(), " nodes are estimated, not measured."));
    }
    if (std::ranges::any_of(problem.costs[problem.processor_of[type]], &NodeCost::is_untimed)) {
      notes.insert(
          absl::StrCat("On ", Quoted(processor.kind),
                       ", nodes without a profile count as taking no time: it has no rates."));
    }
    if (const DeviceType& device = problem.cluster.types[type];
        problem.goal == Goal::kLatency && device.cores > 1) {
      notes.insert(absl::StrFormat("On %s, %g%% of an operator's time divides among its threads.",
                                   Quoted(processor.kind), 100 * device.parallel_share));
    }
    if (problem.workload.training && processor.memory_bandwidth.per_second == 0) {
      notes.insert(absl::StrCat("The optimizer's time is left out on ", Quoted(processor.kind),
                                ", which has no memory_bytes_per_second."));
    }
  }
  assumptions.append_range(notes);
  if (!problem.workload.training) return;
  if (std::ranges::none_of(graph.nodes, &Node::has_backward)) {
    assumptions.emplace_back("Nothing trains: no node reads a PARAMETER or has backward_seconds.");
  }
}

// Fusion has one device in mind, and needs to know nothing of it.
absl::StatusOr<Problem> ReadFusionProblem(const v1::PartitionRequest& request,
                                          std::vector<std::string>& assumptions,
                                          const Cancellation& cancellation) {
  if (!request.has_graph()) {
    return InvalidField("graph",
                        "is required by the fusion goal; no cut enters a transformer's layers");
  }
  ABSL_RETURN_IF_ERROR(CheckRange("fusion.max_nodes", request.fusion().max_nodes(), 0,
                                  std::numeric_limits<int>::max()));
  for (int index = 0; index < request.fixed_parts_size(); ++index) {
    if (request.fixed_parts(index).devices().empty()) continue;
    return InvalidField(FixedField(FixedId(index)) + ".devices",
                        "must be empty, because the fusion goal places nothing on devices");
  }
  if (request.has_inventory()) assumptions.emplace_back("Fusion does not use the inventory.");
  if (!request.has_inference()) {
    assumptions.emplace_back(
        "The workload is training: a part's outputs include the tensors that "
        "the backward pass keeps. Fusion uses no other training setting.");
  }
  Problem problem;
  ABSL_RETURN_IF_ERROR(ReadGoal(request, problem, assumptions));
  problem.max_parts_per_device = kUnlimited;
  ABSL_ASSIGN_OR_RETURN(problem.graph, ReadGraph(request.graph(), cancellation));
  ABSL_RETURN_IF_ERROR(ReadConstraints(request, problem));
  return problem;
}

}  // namespace

FixedId Problem::FixedIn(std::span<const NodeId> unit) const {
  FixedId fixed;
  for (const NodeId node : unit) fixed = std::max(fixed, fixed_of[node]);
  return fixed;
}

Table<DeviceId, bool> Problem::PinnedDevices() const {
  Table<DeviceId, bool> pinned(cluster.devices.size());
  for (const FixedPart& part : fixed_parts) {
    for (const DeviceId device : part.devices) pinned[device] = true;
  }
  return pinned;
}

absl::StatusOr<Table<ProcessorId, NodeCosts>> PriceOnEachProcessor(
    const Problem& problem, const Graph& graph, const Cancellation& cancellation) {
  Table<ProcessorId, NodeCosts> all;
  for (const DeviceTypeId type : problem.processor_of.ids()) {
    if (problem.processor_of[type].value() < all.size()) continue;
    ABSL_ASSIGN_OR_RETURN(NodeCosts costs,
                          PriceNodes(graph, problem.cluster, type, problem.workload.training,
                                     cancellation, problem.workload.AccumulatedBytes(),
                                     /*needs_times=*/problem.goal != Goal::kFit));
    all.Add(std::move(costs));
  }
  return all;
}

absl::StatusOr<Problem> ReadProblem(const v1::PartitionRequest& request, const v1::Graph& graph,
                                    std::vector<std::string>& assumptions,
                                    const Cancellation& cancellation) {
  if (request.has_fusion()) return ReadFusionProblem(request, assumptions, cancellation);
  Problem problem;
  ABSL_ASSIGN_OR_RETURN(problem.cluster, ReadInventory(request.inventory(), assumptions));
  const std::vector<DeviceId> available = problem.cluster.AvailableDevices();
  if (!request.has_inference()) {
    ABSL_RETURN_IF_ERROR(
        ReadTraining(request, static_cast<int>(available.size()), problem, assumptions));
  }
  ABSL_RETURN_IF_ERROR(ReadGoal(request, problem, assumptions));
  ABSL_ASSIGN_OR_RETURN(problem.graph, ReadGraph(graph, cancellation));
  ABSL_RETURN_IF_ERROR(ReadConstraints(request, problem));
  ABSL_RETURN_IF_ERROR(FindProcessors(available, problem));
  ABSL_ASSIGN_OR_RETURN(problem.costs, PriceOnEachProcessor(problem, problem.graph, cancellation));
  ABSL_RETURN_IF_ERROR(ReadVariants(request, problem, cancellation));
  ABSL_RETURN_IF_ERROR(RequireLinks(available, problem));
  NoteEstimates(problem, assumptions);
  return problem;
}

}  // namespace shardplan
