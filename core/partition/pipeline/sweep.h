// The dynamic program at the heart of the pipeline search.
//
// It passes once over the cuts, from the full one to the empty one. At each it keeps the ways to
// run everything after that cut which no other way beats in both devices left and cost.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "core/base/budget.h"
#include "core/base/limits.h"
#include "core/partition/pipeline/device_states.h"
#include "core/partition/pipeline/pricer.h"

namespace shardplan {

// A pipeline, first part first, at the pricer's prices.
struct Path {
  std::vector<CutId> ends;
  std::vector<Move> moves;
  double slowest_seconds = 0;
};

struct SweepGoal {
  double max_seconds = kInfinity;  // For any one part.
  int width = kUnlimited;          // The most ways kept at a cut.

  // The only cuts to use, ascending from the empty one and without the full one. Empty: all.
  std::span<const CutId> starts = {};

  // Without this, any pipeline will do, which is far quicker to find.
  bool minimize = false;
  double to_beat = kInfinity;
  // No pipeline's slowest part or longest finish is below these, so ways that differ only below
  // them are alike.
  double slowest_floor = 0;
  double finish_floor = 0;
  // Ways past the width are not dropped but merged into one with the best of each. The result is
  // then a lower bound and no real pipeline.
  bool merge = false;
  // A part fits unless its totals show otherwise, with no replay. That too gives only a bound.
  bool hopeful = false;
  // Ways may be dropped on a guess, whatever the width.
  bool may_guess = false;
};

struct SweepResult {
  std::optional<Path> path;
  double objective = kInfinity;  // With `minimize`.
  std::vector<CutId> reached;    // In the form of `starts`. Under a lower limit, no other cut is.
  bool narrowed = false;         // The width dropped or merged some way.
  bool guessed = false;          // With `may_guess`: a guess may have dropped some way.
  bool finished = false;         // The budget lasted.
};

SweepResult Sweep(const SweepGoal& goal, const Workload& workload, const Measures& measures,
                  Pricer& pricer, DeviceStates& states, Budget& budget);

}  // namespace shardplan
