// What the searches propose and the evaluator scores.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "core/cost/collectives.h"
#include "core/redistribute/layout.h"

namespace shardplan::redistribute {

// Numbered as in the API.
enum class StepKind : uint8_t {
  kSlice = 1,
  kAllGather,
  kAllToAll,
  kReduceScatter,
  kAllReduce,
  kPermute,
  kReshape,
};

// Nothing for a step that moves no data.
constexpr std::optional<Collective> CollectiveOf(StepKind kind) {
  switch (kind) {
    case StepKind::kAllGather:
      return Collective::kAllGather;
    case StepKind::kAllToAll:
      return Collective::kAllToAll;
    case StepKind::kReduceScatter:
      return Collective::kReduceScatter;
    case StepKind::kAllReduce:
      return Collective::kAllReduce;
    case StepKind::kPermute:
      return Collective::kPermute;
    default:
      return std::nullopt;
  }
}

struct Step {
  StepKind kind = StepKind::kSlice;
  AxisSet axes = 0;
  Shape shape;
  Layout result;
  std::vector<Rank> sources;  // Of a permute, by position.
};

// Steps on one mesh.
struct CollectivePlan {
  Placement start;
  // The devices hold the tiles of `start` in another order, which the plan's first permute mends.
  bool starts_shuffled = false;
  std::vector<Step> steps;
};

// As v1::Cost, before rounding.
struct Cost {
  double received_bytes = 0;
  double floor_bytes = 0;
  double backward_received_bytes = 0;
  double copied_bytes = 0;
  double peak_bytes = 0;
  double cross_host_bytes = 0;
  double seconds = 0;

  // Follows this work with `count` runs of the other. Floors do not add up.
  void Append(const Cost& other, double count = 1) {
    received_bytes += count * other.received_bytes;
    backward_received_bytes += count * other.backward_received_bytes;
    copied_bytes += count * other.copied_bytes;
    peak_bytes = std::max(peak_bytes, other.peak_bytes);
    cross_host_bytes += count * other.cross_host_bytes;
    seconds += count * other.seconds;
  }
};

// Less, by more than rounding error.
constexpr bool Below(double value, double than) { return value < than * (1 - 1e-9); }

}  // namespace shardplan::redistribute
