#pragma once

#include "absl/status/statusor.h"
#include "core/base/cancellation.h"
#include "shardplan/v1/autotune.pb.h"

namespace shardplan::autotune {

// Searches the job's parallelism, and then sizes the input pipeline to feed the best candidate.
absl::StatusOr<v1::AutoTuneResponse> Tune(const v1::AutoTuneRequest& request,
                                          const Cancellation& cancellation);

}  // namespace shardplan::autotune
