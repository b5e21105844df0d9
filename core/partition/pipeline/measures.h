// Figures for each node that hold whichever device runs it. Pruning and bounds rest on them.
#pragma once

#include "core/base/index.h"
#include "core/base/limits.h"
#include "core/partition/problem.h"

namespace shardplan {

struct Measures {
  // A device-independent size: on every processor, seconds x speed >= work. Works are whole
  // numbers, so their sums are exact in any order.
  Table<NodeId, double> work;
  Table<ProcessorId, double> speeds;
  Table<NodeId, double> least_seconds;  // On the processor that suits it best.
  // No less than what a part holds beside its stash and buffers while the node runs.
  Table<NodeId, double> transient_bytes;

  // Over the whole graph.
  double total_work = 0;
  double total_least_seconds = 0;
  // Searches count no node's pass as longer. An absurd time, given to keep a node off a device,
  // would otherwise drown the others in running totals.
  double ceiling_seconds = kInfinity;
  double slowest_unit_seconds = 0;  // On the processor that suits that unit best.
  double most_backward_seconds = 0;
  double input_bytes = 0;
  double least_resident_bytes = 0;  // Weights with their state, and the memory that profiles state.
  double largest_layer_bytes = 0;   // No less than what any one layer saves.
  Parameters trained;
  Parameters largest_trained;  // One weight.
};

// Every node must be supported by some processor.
Measures Measure(const Problem& problem);

}  // namespace shardplan
