// What some of a model costs each device of a stage, and how stages add up to a step.
#pragma once

#include <string_view>
#include <vector>

#include "core/autotune/job.h"
#include "core/autotune/pools.h"
#include "core/cost/workload.h"

namespace shardplan::autotune {

// On one device, before ZeRO shards them.
struct Weights {
  double bytes = 0;  // Frozen ones too.
  Parameters trained;

  void Add(const Tensor& weight, const Workload& workload) {
    bytes += weight.bytes;
    trained += workload.Trained(weight);
  }
};

// The bytes of some activations.
struct Held {
  double bytes = 0;
  double margin = 0;  // Of `bytes`: what the trainer may hold beyond the tensors.

  void Add(const Held& other, double count) {
    bytes += count * other.bytes;
    margin += count * other.margin;
  }
  void Raise(const Held& other) {
    if (other.bytes > bytes) *this = other;
  }
};

struct StageCost {
  // Seconds for each micro-batch.
  double compute = 0;
  double recompute = 0;
  double communication = 0;
  // Seconds once a step.
  double synchronization = 0;
  double optimizer = 0;
  // Bytes.
  double parameters = 0;
  double gradients = 0;
  double state = 0;
  double copies = 0;  // A margin for the trainer's own copies of weights and gradients.
  Held stash = {};
  Held deferred = {};  // As well, while the weights' gradients are put off.
  // Bytes that only the running block holds, so the largest counts.
  Held working = {};
  double buffers = 0;

  double seconds() const { return compute + recompute + communication; }
  double finish() const { return synchronization + optimizer; }
  double resident() const { return parameters + gradients + state + copies; }
  double activations() const { return stash.bytes + deferred.bytes + working.bytes; }
  double activation_margin() const { return stash.margin + deferred.margin + working.margin; }
  double peak() const { return resident() + activations() + buffers; }

  // Adds so many blocks, but for what their micro-batches keep.
  void Add(const StageCost& block, double count);
  // Adds what a part keeps for so many micro-batches, of which `put_off` await weights' gradients.
  void Keep(const StageCost& part, int64_t in_flight, int64_t put_off) {
    stash.Add(part.stash, static_cast<double>(in_flight));
    deferred.Add(part.deferred, static_cast<double>(put_off));
  }
  // Where unlike devices work in step, each figure is the worst one's.
  void Raise(const StageCost& other);
  void Calibrate(const Calibration& calibration);
};

// Adds what holding, exchanging and updating some weights costs under the layout's ZeRO stage. They
// are split among `split` consecutive ranks, and the rest of the stage repeats them. `forward` and
// `backward` are the seconds of compute that their transfers can run beside.
void AddWeights(const Job& job, const Layout& layout, const Site& site, const DeviceType& type,
                const Weights& weights, int split, double forward, double backward,
                StageCost& cost);

struct Estimate {
  StageCost slowest;  // Its synchronization and optimizer are those of the last stage to finish.
  StageCost fullest;  // With the least room left. Its bytes are before calibration.
  double capacity = 0;
  double bubble_seconds = 0;
  double step_seconds = 0;
  bool fits = false;
};

// Sums a step from its stages.
class StepTotals {
 public:
  explicit StepTotals(const Calibration& calibration) : calibration_(calibration) {}

  void AddStage(const StageCost& stage, double capacity);
  Estimate Finish(int micro_batches, double bubble_share) const;

 private:
  const Calibration& calibration_;
  Estimate estimate_;
  StageCost last_to_finish_;
  double sum_seconds_ = 0;
  double least_room_ = kInfinity;
};

// Of a pipeline whose ranks take `sum` seconds for a micro-batch, the slowest of them `slowest`.
inline double StepSeconds(int micro_batches, double bubble_share, double sum, double slowest,
                          double finish) {
  return micro_batches * slowest + bubble_share * (sum - slowest) + finish;
}

// A search's result.
struct Candidate {
  Layout layout;
  Estimate estimate;
  std::vector<DeviceId> devices;                     // In rank order.
  std::vector<std::vector<std::string_view>> nodes;  // Of a graph, for each stage.
};

struct Tuning {
  std::vector<Candidate> candidates;  // Fastest first.
  double step_flops = 0;
};

}  // namespace shardplan::autotune
