// Finds the best pipeline over one set of cuts and one stock, by branch and bound on its slowest
// pace and its longest finish.
//
// A sweep gives the least sum of the parts within limits on those two. Whatever has a pace and a
// finish no lower than that pipeline's is then no better, and what is left of the box is split.
#pragma once

#include <span>

#include "absl/functional/function_ref.h"
#include "core/base/budget.h"
#include "core/partition/per_part/sweep.h"

namespace shardplan::per_part {

struct Finding {
  double least = 0;  // No pipeline that the sweeps could find has a lower objective.
  bool narrowed = false;
};

// Takes a pipeline, and returns the best objective so far.
using PathSink = absl::FunctionRef<double(std::span<const Way>)>;

// Looks only under `to_beat`, and stops once `least` is within a share `precision` of the best.
Finding SearchBoxes(const Task& task, double to_beat, double precision, Budget& budget,
                    PathSink offer);

// What every pipeline over the stock takes at least, as if work could be shared out evenly.
double EvenShareFloor(const Problem& problem, const Measures& measures, const Stock& stock);

}  // namespace shardplan::per_part
