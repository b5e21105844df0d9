// What a distributed trainer loses beyond its kernels and its bytes on the wire.
// docs/cost-model.md says how each figure was fitted.
#pragma once

#include <algorithm>

#include "core/cost/collectives.h"
#include "core/hardware/cluster.h"

namespace shardplan {

// The devices of one collective.
struct CollectiveGroup {
  int members = 1;
  int in_host = 1;  // On the host that has the fewest of them.
};

struct Overheads {
  static Overheads Fitted();

  // On the host, to issue one. A layer takes no less than its launches do.
  double kernel_dispatch_seconds = 0;
  double collective_dispatch_seconds = 0;
  // On those, in a pipeline: a host that waits for each receive cannot issue ahead of its device.
  double pipeline_dispatch_slowdown = 1;
  double collective_start_seconds = 0;  // Members wait for the last of them.
  double ring_hop_seconds = 0;
  // Of the hosts' links, the share that a gather or a reduction through the switches reaches.
  double network_efficiency = 1;
  // Once a step, between hosts: how much longer updated weights take than that, if they are
  // gathered tensor by tensor and not in one packed buffer.
  double weight_slowdown = 1;
  // Of a transfer that runs beside compute, the share that costs no time.
  double hidden_tensor_share = 1;    // Tensor parallelism, in the backward pass.
  double hidden_prefetch_share = 1;  // Weights, gradients and keys, for each micro-batch.
  double hidden_step_share = 1;      // Gradients and weights, once a step.

  double Seconds(Collective kind, double bytes, CollectiveGroup group,
                 const DeviceType& type) const;
  // What a ring between hosts adds to that, as each member waits for the one before.
  double RingSeconds(Collective kind, CollectiveGroup group) const;
};

// What a transfer adds to the compute that it runs beside.
inline double ExposedSeconds(double transfer, double compute, double hidden_share) {
  return transfer - hidden_share * std::min(transfer, compute);
}

}  // namespace shardplan
