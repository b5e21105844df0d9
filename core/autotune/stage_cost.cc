#include "core/autotune/stage_cost.h"

#include <algorithm>

namespace shardplan::autotune {

void StageCost::Add(const StageCost& block, double count) {
  if (count == 0) return;
  compute += count * block.compute;
  recompute += count * block.recompute;
  communication += count * block.communication;
  synchronization += count * block.synchronization;
  optimizer += count * block.optimizer;
  parameters += count * block.parameters;
  gradients += count * block.gradients;
  state += count * block.state;
  copies += count * block.copies;
  working.Raise(block.working);
  buffers = std::max(buffers, block.buffers);
}

void StageCost::Raise(const StageCost& other) {
  for (const auto figure :
       {&StageCost::compute, &StageCost::recompute, &StageCost::communication,
        &StageCost::synchronization, &StageCost::optimizer, &StageCost::parameters,
        &StageCost::gradients, &StageCost::state, &StageCost::copies, &StageCost::buffers}) {
    this->*figure = std::max(this->*figure, other.*figure);
  }
  stash.Raise(other.stash);
  deferred.Raise(other.deferred);
  working.Raise(other.working);
}

void StageCost::Calibrate(const Calibration& calibration) {
  for (double* seconds : {&compute, &recompute, &optimizer}) *seconds *= calibration.compute;
  for (double* seconds : {&communication, &synchronization}) *seconds *= calibration.communication;
}

void AddWeights(const Job& job, const Layout& layout, const Site& site, const DeviceType& type,
                const Weights& weights, int split, double forward, double backward,
                StageCost& cost) {
  if (weights.bytes == 0) return;
  const auto devices = static_cast<int>(layout.stage_devices());
  const int sharded_span =
      layout.zero_stage == 0 ? split : layout.tensor * layout.context * layout.data_shard;
  const CollectiveGroup shard = site.Group(split, sharded_span / split);
  const CollectiveGroup replicas = site.Group(sharded_span, devices / sharded_span);
  const int stage = shard.members == 1 ? 0 : *layout.zero_stage;
  const double share = 1.0 / shard.members;
  const double gradients = weights.trained.elements * job.workload.gradient_bytes;

  const Overheads& overheads = job.overheads;
  const double gather = overheads.Seconds(
      Collective::kAllGather, stage == 3 ? weights.bytes : weights.trained.bytes, shard, type);
  const double scatter = overheads.Seconds(Collective::kReduceScatter, gradients, shard, type);
  // Small gradients share a bucket, as in PyTorch's DistributedDataParallel.
  constexpr double kBucketBytes = 25 << 20;
  const double reduce =
      overheads.Seconds(Collective::kAllReduce, gradients * share, replicas, type) +
      overheads.RingSeconds(Collective::kAllReduce, replicas) *
          std::min(1.0, gradients * share / kBucketBytes);
  const double each_gather = stage == 3 ? gather : 0;
  const double each_scatter = stage >= 2 ? scatter : 0;
  cost.communication +=
      ExposedSeconds(each_gather, forward, overheads.hidden_prefetch_share) +
      ExposedSeconds(each_gather + each_scatter, backward, overheads.hidden_prefetch_share);
  // Once a step, they find only the compute that those of each micro-batch leave.
  const double step_gather =
      (gather - each_gather) * (shard.in_host < shard.members ? overheads.weight_slowdown : 1);
  const double step_reduce = reduce + scatter - each_scatter;
  cost.synchronization +=
      ExposedSeconds(step_gather, forward, overheads.hidden_step_share) +
      ExposedSeconds(step_reduce, std::max(0.0, backward - each_gather - each_scatter),
                     overheads.hidden_step_share);
  cost.optimizer += share * job.workload.OptimizerSeconds(weights.trained, type.processor);

  cost.parameters += weights.bytes * (stage == 3 ? share : 1);
  cost.gradients += gradients * (stage >= 2 ? share : 1);
  cost.state += share * weights.trained.elements * job.workload.state_bytes;
  // The whole of this block and of the next, and a whole gradient until it is scattered.
  cost.buffers += (stage == 3 ? 2 * weights.bytes : 0) + (stage >= 2 ? gradients : 0);
}

void StepTotals::AddStage(const StageCost& stage, double capacity) {
  sum_seconds_ += stage.seconds();
  if (stage.seconds() > estimate_.slowest.seconds()) estimate_.slowest = stage;
  if (stage.finish() > last_to_finish_.finish()) last_to_finish_ = stage;
  const double room = calibration_.Allowance(capacity) - stage.peak();
  if (room >= least_room_) return;
  least_room_ = room;
  estimate_.fullest = stage;
  estimate_.capacity = capacity;
}

Estimate StepTotals::Finish(int micro_batches, double bubble_share) const {
  Estimate estimate = estimate_;
  StageCost& slowest = estimate.slowest;
  slowest.synchronization = last_to_finish_.synchronization;
  slowest.optimizer = last_to_finish_.optimizer;
  estimate.bubble_seconds = StepSeconds(0, bubble_share, sum_seconds_, slowest.seconds(), 0);
  estimate.step_seconds =
      StepSeconds(micro_batches, bubble_share, sum_seconds_, slowest.seconds(), slowest.finish());
  estimate.fits = least_room_ >= 0;
  return estimate;
}

}  // namespace shardplan::autotune
