// When each device does what under a plan, for the page and the trace. A latency plan states its
// times. For a pipeline, the schedule is replayed on the parts' times.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "shardplan/v1/partition.pb.h"

namespace shardplan::cli {

// The first three are those of `PassKind`.
enum class Activity : uint8_t { kForward, kBackward, kWeights, kSynchronization, kOptimizer };

struct Slice {
  Activity activity = Activity::kForward;
  int part = 0;
  int micro_batch = -1;  // -1 for what happens once.
  double start = 0;
  double end = 0;
  double transfer_seconds = 0;  // The share of its time that is spent on transfers.
};

// A device. One that runs parts side by side has several lanes.
struct Lane {
  int device = 0;
  std::vector<Slice> slices;  // In order, and none overlaps the next.
};

struct Timeline {
  std::vector<Lane> lanes;  // Empty if the plan has no times.
  double seconds = 0;
  bool transfers_come_first = false;  // In each slice. If not, they come last.
  std::vector<std::string> notes;     // What is left out or simplified, in words.
};

// Past these, the timeline has fewer devices, micro-batches or parts than the plan, and says so.
struct TimelineLimits {
  int lanes = 0;
  int slices = 0;  // Roughly.
};

// `plan` is the answer to `request`.
absl::StatusOr<Timeline> MakeTimeline(const v1::PartitionRequest& request,
                                      const v1::PartitionResponse& plan,
                                      const TimelineLimits& limits);

// Such as "Part 2 backward".
std::string NameOf(const Slice& slice);

}  // namespace shardplan::cli
