// What a pipeline schedule costs in memory and idle time.
#pragma once

#include <algorithm>
#include <cstdint>

namespace shardplan {

// In the API's order.
enum class PipelineSchedule : uint8_t { kGpipe = 1, kOneFOneB, kInterleaved, kZeroBubble };

struct Pipelining {
  PipelineSchedule schedule = PipelineSchedule::kOneFOneB;
  int ranks = 1;
  int virtual_stages = 1;
  int micro_batches = 1;

  // Whether the weights' gradients are put off, to fill the bubble.
  bool defers() const { return schedule == PipelineSchedule::kZeroBubble; }
  // A rank's forward passes, of one part each, in a step.
  int64_t passes() const { return int64_t{micro_batches} * virtual_stages; }

  // The forward passes that a rank runs before it starts to alternate with backward ones.
  int64_t WarmUp(int rank) const {
    if (schedule == PipelineSchedule::kGpipe) return passes();
    const int64_t for_each_later_rank = defers() || virtual_stages == 1 ? 1 : 2;
    return int64_t{virtual_stages - 1} * ranks + for_each_later_rank * (ranks - 1 - rank);
  }

  // The backward passes whose weights' gradients a rank has put off at once.
  int64_t PartsDeferred(int rank) const {
    return defers() ? std::min<int64_t>(passes(), rank + 1) : 0;
  }

  // The forward passes whose activations a rank holds at once.
  int64_t PartsInFlight(int rank) const {
    return std::min(passes(), WarmUp(rank) + std::max<int64_t>(1, PartsDeferred(rank)));
  }

  // The micro-batches that the model's last part holds at once.
  int64_t LastPartInFlight() const {
    if (schedule == PipelineSchedule::kGpipe) return micro_batches;
    return defers() ? std::min(micro_batches, ranks) : 1;
  }

  // The slowest rank idles for this share of the other ranks' time for one micro-batch.
  // `deferrable` is the share of a rank's time that goes to the weights' gradients.
  double BubbleShare(double deferrable) const {
    // Until the pipeline is full, there is no other work to fill it with.
    if (micro_batches < ranks) return 1;
    return (defers() ? std::max(0.0, 1 - 2 * deferrable) : 1) / virtual_stages;
  }
};

// Under 1F1B, the micro-batches in flight on all of a part's replicas, given those of the next part
// (0 after the last). Each replica holds its share of those, rounded up, and one more. With fewer,
// the next part would wait for forward passes that this one runs only after a backward pass.
inline int Window(int replicas, int next_window) {
  return replicas * (1 + (next_window + replicas - 1) / replicas);
}

}  // namespace shardplan
