// A transformer's pieces on one device: the layer template, sharded, and priced by the code that
// prices any graph's nodes and replays its memory.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <tuple>
#include <vector>

#include "absl/status/statusor.h"
#include "core/autotune/job.h"
#include "core/autotune/pools.h"
#include "core/autotune/stage_cost.h"

namespace shardplan::autotune {

// For one micro-batch. Arrays go by `Recompute`, from none to full.
struct Block {
  double forward_seconds = 0;
  double backward_seconds = 0;
  double attention_seconds = 0;        // Of the forward pass: what follows from q, k and v alone.
  double weight_gradient_seconds = 0;  // Of the backward pass.
  int kernels = 0;                     // Of the forward pass.
  bool is_layer = false;
  bool routed = false;
  Weights dense;
  Weights experts;
  std::array<double, 3> stash_bytes = {};
  std::array<double, 3> deferred_bytes = {};
  std::array<double, 3> working_bytes = {};  // Beyond the stash, while it runs.
};

// The embedding, each distinct kind of layer, and the head with its norm and the loss.
using Blocks = std::vector<Block>;

// Prices each sharding and micro-batch once. The job must outlive it.
class BlockPricer {
 public:
  BlockPricer(const Job& job, const Pools& pools);

  // For each type in the pools. It depends on the layout's tensor, context and expert degrees,
  // sequence parallelism and micro-batch. RESOURCE_EXHAUSTED if the tensors are too large to count.
  const absl::StatusOr<Table<DeviceTypeId, Blocks>>& Price(const Layout& layout);

  // For each kind of layer, how many of the model's first so many layers are of it.
  const std::vector<std::vector<int>>& layers_before() const { return layers_before_; }
  // The work done so far, in a `Budget`'s steps.
  int64_t steps() const { return steps_; }

 private:
  absl::StatusOr<Table<DeviceTypeId, Blocks>> Expand(const Layout& layout) const;

  const Job& job_;
  TransformerShape sample_;  // With one layer of each kind.
  std::vector<DeviceTypeId> types_;
  std::vector<std::vector<int>> layers_before_;
  std::map<std::tuple<int, int, int, bool, int>, absl::StatusOr<Table<DeviceTypeId, Blocks>>>
      priced_;
  int64_t steps_ = 0;
};

// The arithmetic of a step that any layout must do, forward and backward.
struct ModelFlops {
  explicit ModelFlops(const Job& job);
  double total() const { return layers + attention + head; }
  // No less than this, if one such device did it all.
  double LeastSeconds(const TransformerShape& shape, const Processor& processor) const;

  double layers = 0;
  double attention = 0;
  double head = 0;
};

}  // namespace shardplan::autotune
