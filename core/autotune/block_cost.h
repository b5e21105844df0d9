// A block's cost under a layout: its kernels, with the collectives of every kind of parallelism.
#pragma once

#include "core/autotune/blocks.h"
#include "core/autotune/stage_cost.h"

namespace shardplan::autotune {

// Of one micro-batch's residual stream on one device, before sequence parallelism splits it.
double ResidualBytes(const TransformerShape& shape, const Layout& layout);

// It does not depend on the layout's schedule, virtual stages or layers, and of its pipeline only
// on whether there is one.
StageCost BlockCost(const Job& job, const Layout& layout, const Site& site, const DeviceType& type,
                    const Block& block);

// What tensor parallelism adds to each attention or MLP, forward and backward.
struct TensorTraffic {
  TensorTraffic(const Job& job, const Layout& layout, CollectiveGroup group,
                const DeviceType& type);

  double forward = 0;
  double backward = 0;
  int collectives = 0;  // In the forward pass.
};

}  // namespace shardplan::autotune
