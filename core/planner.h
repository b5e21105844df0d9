// The planning library. Each function is a pure function of its request, safe to call from many
// threads at once; proto/shardplan/v1 documents the messages, and core/base/errors.h the refusals.
#pragma once

#include "absl/status/statusor.h"
#include "core/base/cancellation.h"
#include "shardplan/v1/autotune.pb.h"
#include "shardplan/v1/partition.pb.h"
#include "shardplan/v1/redistribute.pb.h"

namespace shardplan {

// Splits a model into parts and places them on devices.
absl::StatusOr<v1::PartitionResponse> Partition(const v1::PartitionRequest& request,
                                                const Cancellation& cancellation = {});

// Moves a tensor, or a whole checkpoint, from one layout to another.
absl::StatusOr<v1::RedistributeResponse> Redistribute(const v1::RedistributeRequest& request,
                                                      const Cancellation& cancellation = {});

// The same, into an empty message. One on an arena frees a million transfers at once.
absl::Status RedistributeInto(const v1::RedistributeRequest& request,
                              const Cancellation& cancellation, v1::RedistributeResponse& response);

// Finds the fastest parallelism that fits, and sizes the input pipeline.
absl::StatusOr<v1::AutoTuneResponse> AutoTune(const v1::AutoTuneRequest& request,
                                              const Cancellation& cancellation = {});

}  // namespace shardplan
