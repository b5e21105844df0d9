#include "core/autotune/block_cost.h"

#include <algorithm>

namespace shardplan::autotune {
namespace {

// An assumption: the busiest rank's experts keep so much more than under even routing.
constexpr double kRoutingImbalance = 1.2;

// What a trainer may hold beyond the template. docs/autotune.md has the evidence.
void AddMargins(const Job& job, const Layout& layout, const Block& block, StageCost& cost) {
  // Unfused intermediates, and what the allocator cannot reuse. That is far more in a pipeline,
  // whose micro-batches' lives overlap.
  constexpr double kActivationShare = 0.2;
  constexpr double kPipelinedShare = 0.65;
  constexpr double kGradientShare = 0.5;  // A 16-bit gradient beside the 32-bit sum.
  const double share = block.is_layer && layout.pipeline > 1 ? kPipelinedShare : kActivationShare;
  const auto add = [&](Held& held, double bytes) {
    held.Add({.bytes = bytes, .margin = bytes}, job.memory_margin);
  };
  for (Held* held : {&cost.stash, &cost.deferred, &cost.working}) add(*held, share * held->bytes);
  // Megatron-LM gathers the inputs of attention and the MLP again; others may keep them whole.
  if (block.is_layer && layout.tensor > 1 && *layout.sequence_parallel &&
      job.trainer != Trainer::kMegatron) {
    add(layout.recompute == Recompute::kFull ? cost.working : cost.stash,
        2 * ResidualBytes(*job.shape, layout));
  }
  cost.copies = kGradientShare * job.memory_margin * cost.gradients;
}

}  // namespace

double ResidualBytes(const TransformerShape& shape, const Layout& layout) {
  return static_cast<double>(shape.sequence_length * shape.hidden_size) / layout.context *
         layout.micro_batch * (shape.dtype == "f32" ? 4 : 2);
}

TensorTraffic::TensorTraffic(const Job& job, const Layout& layout, CollectiveGroup group,
                             const DeviceType& type) {
  if (layout.tensor == 1) return;
  const bool split = *layout.sequence_parallel;
  collectives = split ? 2 : 1;
  const Collective kind = split ? Collective::kAllGather : Collective::kAllReduce;
  const double each = job.overheads.Seconds(kind, ResidualBytes(*job.shape, layout), group, type) +
                      job.overheads.RingSeconds(kind, group);
  forward = collectives * each;
  // The input's gradient is reduced beside the weights'. With sequence parallelism, the output's is
  // gathered first, and the input is gathered again beside that product.
  const double beside = each * (1 - job.overheads.hidden_tensor_share);
  backward = split ? each + 2 * beside : beside;
}

StageCost BlockCost(const Job& job, const Layout& layout, const Site& site, const DeviceType& type,
                    const Block& block) {
  const TransformerShape& shape = *job.shape;
  const Overheads& overheads = job.overheads;
  const Recompute recompute = block.is_layer ? *layout.recompute : Recompute::kNone;
  const int mode = std::to_underlying(recompute) - 1;
  const int forwards = recompute == Recompute::kFull ? 2 : 1;
  const double stream = ResidualBytes(shape, layout);
  StageCost cost = {.compute = block.forward_seconds + block.backward_seconds,
                    .recompute = recompute == Recompute::kSelective
                                     ? block.attention_seconds
                                     : (forwards - 1) * block.forward_seconds,
                    .stash = {block.stash_bytes[mode]},
                    .deferred = {block.deferred_bytes[mode]},
                    .working = {block.working_bytes[mode]}};

  const bool spreads_experts = block.routed && layout.expert > 1;
  // The embedding and the head have half of an MLP's collectives each.
  double regions = 0.5;
  if (block.is_layer) regions = spreads_experts && shape.shared_expert_size == 0 ? 1 : 2;
  const TensorTraffic tensor(job, layout, site.Group(1, layout.tensor), type);
  cost.communication = regions * (forwards * tensor.forward + tensor.backward);
  double collectives = regions * tensor.collectives;
  if (layout.tensor > 1) cost.buffers += 2 * stream;

  if (block.is_layer && layout.context > 1) {
    const double width =
        2 *
        static_cast<double>(std::max<int64_t>(1, shape.kv_heads / layout.tensor) * shape.head_size);
    const double bytes = stream * layout.context * width / static_cast<double>(shape.hidden_size);
    const double keys = overheads.Seconds(Collective::kAllGather, bytes,
                                          site.Group(layout.tensor, layout.context), type);
    // The backward pass fetches the keys and values again, and returns their gradients.
    const int passes = recompute == Recompute::kNone ? 3 : 4;
    cost.communication +=
        passes * ExposedSeconds(keys, block.attention_seconds, overheads.hidden_prefetch_share);
    cost.buffers += 2 * bytes;
    ++collectives;
  }
  if (spreads_experts) {
    const double bytes = stream / (*layout.sequence_parallel ? layout.tensor : 1) *
                         static_cast<double>(shape.experts_per_token);
    // There and back, in each pass.
    cost.communication +=
        2 * (forwards + 1) *
        overheads.Seconds(Collective::kAllToAll, bytes, site.Group(1, layout.expert), type);
    cost.buffers += 2 * bytes * kRoutingImbalance;
    (forwards == 2 ? cost.working : cost.stash).bytes *= kRoutingImbalance;
    cost.deferred.bytes *= kRoutingImbalance;
    collectives += 2;
  }

  const double backward = block.backward_seconds + cost.recompute;
  const double of_experts =
      block.routed ? block.experts.bytes / (block.experts.bytes + block.dense.bytes) : 0;
  AddWeights(job, layout, site, type, block.dense, layout.tensor,
             (1 - of_experts) * block.forward_seconds, (1 - of_experts) * backward, cost);
  AddWeights(job, layout, site, type, block.experts,
             spreads_experts ? layout.expert : layout.tensor, of_experts * block.forward_seconds,
             of_experts * backward, cost);

  AddMargins(job, layout, block, cost);

  // A stated rate already includes any wait for the host.
  if (type.processor.flops.peak) {
    const double launches = (forwards + 1) * (block.kernels * overheads.kernel_dispatch_seconds +
                                              collectives * overheads.collective_dispatch_seconds);
    const double slowdown = layout.pipeline > 1 ? overheads.pipeline_dispatch_slowdown : 1;
    cost.compute += std::max(0.0, slowdown * launches - cost.seconds());
  }
  cost.Calibrate(job.calibration);
  return cost;
}

}  // namespace shardplan::autotune
