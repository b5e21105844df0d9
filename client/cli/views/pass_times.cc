#include "client/cli/views/pass_times.h"

#include <string>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status_macros.h"
#include "core/model/transformer.h"
#include "core/partition/problem.h"

namespace shardplan::cli {
namespace {

absl::Status AddDeferrable(const v1::PartitionRequest& request, const v1::PartitionResponse& plan,
                           std::vector<PassSeconds>& times) {
  std::vector<std::string> unused;
  v1::Graph expanded;
  if (request.has_transformer()) {
    ABSL_ASSIGN_OR_RETURN(const TransformerShape shape,
                          ResolveTransformer(request.transformer(), "transformer", unused));
    ABSL_ASSIGN_OR_RETURN(expanded,
                          ExpandTransformer(shape, plan.training().micro_batch_size(), true));
  }
  ABSL_ASSIGN_OR_RETURN(
      const Problem problem,
      ReadProblem(request, request.has_graph() ? request.graph() : expanded, unused));
  absl::flat_hash_map<std::string_view, NodeId> ids;
  for (const NodeId node : problem.graph.nodes.ids()) ids[problem.graph.nodes[node].name] = node;
  for (int index = 0; index < plan.parts_size(); ++index) {
    const v1::Part& part = plan.parts(index);
    std::vector<NodeId> nodes;
    for (const std::string& name : part.nodes()) {
      if (!ids.contains(name)) {
        return absl::UnknownError(
            "cannot draw the schedule: the server's release names other nodes");
      }
      nodes.push_back(ids[name]);
    }
    const DeviceTypeId type = problem.cluster.devices[DeviceId(part.devices(0))].type;
    times[index].deferrable =
        DeferrableSeconds(problem.graph, problem.costs[problem.processor_of[type]], nodes);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<PassSeconds>> PassTimes(const v1::PartitionRequest& request,
                                                   const v1::PartitionResponse& plan) {
  std::vector<PassSeconds> times;
  for (const v1::Part& part : plan.parts()) {
    times.push_back(plan.has_training()
                        ? TimePasses(part.compute_seconds(), part.backward_seconds(),
                                     part.transfer_seconds(), /*deferrable=*/0)
                        : PassSeconds{.forward = part.compute_seconds() + part.transfer_seconds()});
  }
  if (plan.training().schedule() == v1::ZERO_BUBBLE) {
    ABSL_RETURN_IF_ERROR(AddDeferrable(request, plan, times));
  }
  return times;
}

}  // namespace shardplan::cli
