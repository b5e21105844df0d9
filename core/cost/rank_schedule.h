// The interleaved and zero-bubble schedules, pass by pass, for parts of unequal size. Part i is on
// rank i mod `ranks`. The order of passes is that of Megatron-LM and torch.distributed.pipelining.
#pragma once

#include <span>

#include "core/cost/schedule.h"

namespace shardplan {

// A part's time for one micro-batch, transfers included.
struct PassSeconds {
  double forward = 0;
  double backward = 0;
  double deferrable = 0;  // The share of `backward` that computes the weights' gradients.
};

// With several parts on a rank, the micro-batches must come in whole rounds of `ranks`.
inline bool CanRun(const Pipelining& pipelining) {
  return pipelining.virtual_stages == 1 || pipelining.micro_batches % pipelining.ranks == 0;
}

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
