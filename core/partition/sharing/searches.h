// The goals under which a device may hold several parts. Each is as `Solve` describes.
#pragma once

#include "absl/status/statusor.h"
#include "core/base/cancellation.h"
#include "core/cost/memory.h"
#include "core/partition/evaluator.h"
#include "core/partition/problem.h"

namespace shardplan::sharing {

absl::StatusOr<Solution> FitInMemory(const Problem& problem, MemoryReplay& replay,
                                     const Cancellation& cancellation);

absl::StatusOr<Solution> MinimizeLatency(const Problem& problem, MemoryReplay& replay,
                                         const Cancellation& cancellation);

// Throughput in inference.
absl::StatusOr<Solution> BalanceDevices(const Problem& problem, MemoryReplay& replay,
                                        const Cancellation& cancellation);

// Throughput in training, under the interleaved or the zero-bubble schedule.
absl::StatusOr<Solution> InterleaveTraining(const Problem& problem, MemoryReplay& replay,
                                            const Cancellation& cancellation);

}  // namespace shardplan::sharing
