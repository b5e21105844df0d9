// What a pipeline runs, and the formulas that turn its parts' times into a step's.
#pragma once

#include <algorithm>

#include "core/cost/communication.h"
#include "core/cost/operator_time.h"
#include "core/cost/schedule.h"
#include "core/hardware/cluster.h"
#include "core/model/graph.h"

namespace shardplan {

// Trained weights, in both of the measures that costs depend on.
struct Parameters {
  double elements = 0;
  double bytes = 0;

  void operator+=(const Parameters& other) {
    elements += other.elements;
    bytes += other.bytes;
  }
};

struct Workload {
  bool training = false;
  PipelineSchedule schedule = PipelineSchedule::kOneFOneB;
  int micro_batches = 1;  // For a step, over all replicas.
  // Beside each trained parameter. Both are 0 in inference.
  double gradient_bytes = 0;
  double state_bytes = 0;

  bool is_gpipe() const { return schedule == PipelineSchedule::kGpipe; }

  // For the busiest replica.
  int MicroBatchesEach(int replicas) const { return (micro_batches - 1) / replicas + 1; }

  // The micro-batches whose activations a part holds at once, with one part on each device.
  int InFlight(int replicas, int later_parts) const {
    const Pipelining rest = {.schedule = is_gpipe() ? schedule : PipelineSchedule::kOneFOneB,
                             .ranks = later_parts + 1,
                             .micro_batches = MicroBatchesEach(replicas)};
    return static_cast<int>(rest.PartsInFlight(0));
  }

  // For each parameter, of the gradient that every micro-batch adds to.
  double AccumulatedBytes() const { return micro_batches > 1 ? gradient_bytes : 0; }

  // The weight's share of `Parameters`; nothing if it is frozen, or in inference.
  Parameters Trained(const Tensor& weight) const {
    if (!training || !weight.has_gradient) return {};
    return {.elements = weight.elements(), .bytes = weight.bytes};
  }

  // Whether the weight's gradient exists only from its backward pass on. That takes a step of one
  // micro-batch, and autograd's own gradient: one wider than the weight is a buffer that stays.
  bool GradientComesLate(const Tensor& weight) const {
    return micro_batches == 1 && 8 * gradient_bytes <= weight.dtype.bits;
  }

  // What a weight holds throughout: itself, its optimizer state, and a gradient that is not late.
  double ResidentBytes(const Tensor& weight) const {
    return weight.bytes + Trained(weight).elements *
                              ((GradientComesLate(weight) ? 0 : gradient_bytes) + state_bytes);
  }

  // What each end pays for an activation that crosses between parts, with its gradient.
  Traffic Crossing(const Tensor& activation) const {
    const double trips = training && activation.has_gradient ? 2 : 1;
    return {.bytes = trips * activation.bytes, .messages = activation.bytes > 0 ? trips : 0};
  }

  Traffic GradientAllReduce(double elements, int members) const {
    return AllReduceTraffic(elements * gradient_bytes, members);
  }

  // The replicas' all-reduce overlaps the last micro-batch's backward pass.
  double ExposedAllReduceSeconds(double elements, int replicas, const Link& link,
                                 double backward_seconds) const {
    if (replicas == 1) return 0;
    return std::max(
        0.0, TransferSeconds(GradientAllReduce(elements, replicas), link) - backward_seconds);
  }

  // The update reads each gradient, and reads and writes each parameter and its state.
  double OptimizerSeconds(const Parameters& parameters, const Processor& processor) const {
    return StreamSeconds(
        2 * parameters.bytes + parameters.elements * (gradient_bytes + 2 * state_bytes), processor);
  }
};

// The throughput objective is linear in three figures: the parts' times summed, the slowest part's
// time, and the longest finish (a part's synchronisation and update, which all parts run at once).
struct Objective {
  Objective(const Workload& workload, int replicas)
      : sum_weight(workload.training ? 1 : 0),
        slowest_weight(workload.training ? workload.MicroBatchesEach(replicas) - 1
                                         : 1.0 / replicas) {}

  double operator()(double sum, double slowest, double finish) const {
    return sum_weight * sum + slowest_weight * slowest + finish;
  }

  double sum_weight;
  double slowest_weight;
};

}  // namespace shardplan
