#include "core/autotune/autotune.h"

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "core/autotune/graph_tuner.h"
#include "core/autotune/input/response.h"
#include "core/autotune/launch.h"
#include "core/autotune/response.h"
#include "core/autotune/transformer_tuner.h"
#include "core/base/errors.h"

namespace shardplan::autotune {
namespace {

absl::Status AddCandidates(const v1::AutoTuneRequest& request, v1::AutoTuneResponse& response,
                           std::vector<std::string>& assumptions,
                           const Cancellation& cancellation) {
  ABSL_ASSIGN_OR_RETURN(Job job, ReadJob(request, assumptions));
  ABSL_ASSIGN_OR_RETURN(const Tuning tuning,
                        job.shape ? TuneTransformer(job, assumptions, cancellation)
                                  : TuneGraph(request, job, assumptions, cancellation));
  for (const Candidate& candidate : tuning.candidates) {
    ABSL_ASSIGN_OR_RETURN(*response.add_candidates(),
                          DescribeCandidate(job, candidate, tuning.step_flops));
  }
  NoteLaunchDuties(job, assumptions);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<v1::AutoTuneResponse> Tune(const v1::AutoTuneRequest& request,
                                          const Cancellation& cancellation) {
  if (!request.has_job() && !request.has_input_pipeline()) {
    return InvalidField("job", "is required, unless the request has an input_pipeline");
  }
  std::vector<std::string> assumptions;
  std::optional<InputPipeline> pipeline;
  std::vector<std::optional<HostShare>> hosts;
  if (request.has_input_pipeline()) {
    ABSL_ASSIGN_OR_RETURN(pipeline, ReadInputPipeline(request.input_pipeline(), assumptions));
    ABSL_ASSIGN_OR_RETURN(hosts, ReadHostShares(request, assumptions));
  }
  v1::AutoTuneResponse response;
  if (request.has_job()) {
    ABSL_RETURN_IF_ERROR(AddCandidates(request, response, assumptions, cancellation));
  }
  if (pipeline) {
    ABSL_RETURN_IF_ERROR(AddInputPlans(request.input_pipeline(), *std::move(pipeline), hosts,
                                       response, assumptions));
  }
  if (cancellation.cancelled()) return absl::CancelledError();
  AddProvenance(assumptions, response);
  return response;
}

}  // namespace shardplan::autotune
