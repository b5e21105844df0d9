// Pipeline schedules, pass by pass, for parts of unequal size. Part i is on rank i mod `ranks`. The
// order of passes is that of Megatron-LM and torch.distributed.pipelining.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/cost/schedule.h"

namespace shardplan {

// A part's time for one micro-batch, transfers included.
struct PassSeconds {
  double forward = 0;
  double backward = 0;
  double deferrable = 0;  // The share of `backward` that computes the weights' gradients.
};

// `compute` is of both passes, and each takes half of `transfer`.
inline PassSeconds TimePasses(double compute, double backward, double transfer, double deferrable) {
  return {compute - backward + transfer / 2, backward + transfer / 2, deferrable};
}

// A zero-bubble schedule puts off the weights' gradients to a pass of their own.
enum class PassKind : uint8_t { kForward, kBackward, kWeights };

struct Pass {
  PassKind kind = PassKind::kForward;
  int part = 0;
  int micro_batch = 0;
};

// With several parts on a rank, the micro-batches must come in whole rounds of `ranks`.
inline bool CanRun(const Pipelining& pipelining) {
  return pipelining.virtual_stages == 1 || pipelining.micro_batches % pipelining.ranks == 0;
}

// In the order in which the rank runs them.
std::vector<Pass> PassesOf(const Pipelining& pipelining, int rank);

// Runs each device's passes in order, each once its micro-batch has been through the pass before,
// and returns when the last one ends. A `kBackward` pass leaves out its part's `deferrable`.
double ReplayPasses(
    std::span<const std::vector<Pass>> devices, std::span<const PassSeconds> parts,
    absl::FunctionRef<void(int device, const Pass& pass, double start, double end)> visit);

// From the first forward pass to the last backward one. Past four rounds of micro-batches, each
// further round takes as long as the fourth, or as the busiest rank's work if that is longer.
double ScheduleSeconds(const Pipelining& pipelining, std::span<const PassSeconds> parts);

// How many passes `ScheduleSeconds` replays.
int64_t ReplayedPasses(const Pipelining& pipelining);

// What one micro-batch keeps in a part.
struct Kept {
  double stash = 0;     // From its forward pass until its last backward one.
  double deferred = 0;  // As well, while the weights' gradients are put off.
};

// The most that a rank with these parts keeps at once.
double PeakKeptBytes(const Pipelining& pipelining, int rank, std::span<const Kept> parts);

}  // namespace shardplan
