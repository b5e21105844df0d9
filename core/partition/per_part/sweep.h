// A dynamic program over cuts, from the full one to the empty one. Under a limit on the pace, a
// part takes the fewest replicas that keep it and fit: more would only use up devices, lengthen its
// all-reduce and make earlier parts hold more. The exception is replicas that spare it recomputing.
#pragma once

#include <vector>

#include "core/base/budget.h"
#include "core/base/limits.h"
#include "core/partition/per_part/frontier.h"
#include "core/partition/per_part/stock.h"
#include "core/partition/pipeline/pricer.h"

namespace shardplan::per_part {

struct Task {
  const Problem& problem;
  const Measures& measures;
  Pricer& pricer;
  const Stock& stock;
  int width;  // The most ways of a kind that are kept at a cut.
};

struct Limits {
  double pace = kInfinity;
  double finish_seconds = kInfinity;
  double extra_seconds = kInfinity;  // In the parts' sum, beyond their nodes' least times.
};

struct Outcome {
  // The pipeline within the limits whose parts take least in sum, first part first; each way's
  // figures hold from its part on. Empty if there is none. Over a stock that bounds it may be no
  // real pipeline, but no real one has a smaller sum.
  std::vector<Way> path;
  bool narrowed = false;  // A better pipeline may have been dropped.
  bool finished = false;  // The budget lasted.
};

// The pricer must be using the stock's supply.
Outcome Sweep(const Task& task, const Limits& limits, Budget& budget);

}  // namespace shardplan::per_part
