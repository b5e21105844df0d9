#include "core/planner.h"

#include <string>
#include <vector>

#include "absl/status/status_macros.h"
#include "core/autotune/autotune.h"
#include "core/base/errors.h"
#include "core/cost/memory.h"
#include "core/model/transformer.h"
#include "core/partition/dot.h"
#include "core/partition/fusion/fusion.h"
#include "core/partition/problem.h"
#include "core/partition/response.h"
#include "core/partition/solve.h"
#include "core/redistribute/problem.h"
#include "core/redistribute/response.h"
#include "core/redistribute/solver.h"

namespace shardplan {
namespace {

int StatedMicroBatchSize(const v1::PartitionRequest& request) {
  return request.has_inference() ? request.inference().micro_batch_size()
                                 : request.training().micro_batch_size();
}

absl::StatusOr<v1::Graph> ExpandRequest(const v1::PartitionRequest& request,
                                        std::vector<std::string>& assumptions) {
  ABSL_ASSIGN_OR_RETURN(const TransformerShape shape,
                        ResolveTransformer(request.transformer(), "transformer", assumptions));
  int micro_batch_size = StatedMicroBatchSize(request);
  if (micro_batch_size == 0) {
    micro_batch_size = 1;
    assumptions.emplace_back("A micro-batch is one sequence.");
  }
  return ExpandTransformer(shape, micro_batch_size, !request.has_inference());
}

}  // namespace

absl::StatusOr<v1::PartitionResponse> Partition(const v1::PartitionRequest& request,
                                                const Cancellation& cancellation) try {
  const CancellationScope scope(cancellation);
  std::vector<std::string> assumptions;
  v1::Graph expanded;
  if (request.has_transformer()) {
    ABSL_ASSIGN_OR_RETURN(expanded, ExpandRequest(request, assumptions));
  } else if (!request.has_graph()) {
    return InvalidField("graph", "is required, unless the request has a transformer");
  } else if (StatedMicroBatchSize(request) != 0) {
    return InvalidField(MicroBatchSizeField(!request.has_inference()),
                        "applies only to a transformer; a graph's shapes already hold it");
  }
  const v1::Graph& graph = request.has_graph() ? request.graph() : expanded;
  ABSL_ASSIGN_OR_RETURN(const Problem problem,
                        ReadProblem(request, graph, assumptions, cancellation));
  MemoryReplay replay(problem.graph, problem.workload);
  ABSL_ASSIGN_OR_RETURN(const Solution solution,
                        request.has_fusion()
                            ? Fuse(problem, request.fusion(), replay, assumptions, cancellation)
                            : Solve(problem, replay, cancellation));
  ABSL_ASSIGN_OR_RETURN(v1::PartitionResponse response,
                        DescribeSolution(request, problem, solution, assumptions, cancellation));
  if (request.include_dot()) response.set_dot(DrawParts(graph.name(), response));
  return response;
} catch (const CancellationScope::Unwinding&) {
  return absl::CancelledError();
}

absl::StatusOr<v1::RedistributeResponse> Redistribute(const v1::RedistributeRequest& request,
                                                      const Cancellation& cancellation) {
  v1::RedistributeResponse response;
  ABSL_RETURN_IF_ERROR(RedistributeInto(request, cancellation, response));
  return response;
}

absl::Status RedistributeInto(const v1::RedistributeRequest& request,
                              const Cancellation& cancellation,
                              v1::RedistributeResponse& response) {
  std::vector<std::string> assumptions;
  ABSL_ASSIGN_OR_RETURN(const redistribute::Problem problem,
                        redistribute::ReadProblem(request, assumptions, cancellation));
  const auto name_of = [&](int index) -> std::string_view { return request.tensors(index).name(); };
  ABSL_ASSIGN_OR_RETURN(const redistribute::Solution solution,
                        redistribute::Solve(problem, name_of, assumptions, cancellation));
  return redistribute::DescribeSolution(request, problem, solution, assumptions, cancellation,
                                        response);
}

absl::StatusOr<v1::AutoTuneResponse> AutoTune(const v1::AutoTuneRequest& request,
                                              const Cancellation& cancellation) try {
  const CancellationScope scope(cancellation);
  return autotune::Tune(request, cancellation);
} catch (const CancellationScope::Unwinding&) {
  return absl::CancelledError();
}

}  // namespace shardplan
