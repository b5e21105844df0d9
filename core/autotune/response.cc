#include "core/autotune/response.h"

#include <algorithm>
#include <utility>

#include "core/autotune/launch.h"
#include "core/autotune/parallelism.h"
#include "core/base/errors.h"
#include "core/base/fingerprint.h"
#include "core/base/provenance.h"

namespace shardplan::autotune {
namespace {

void DescribeMemory(const Job& job, const Estimate& estimate, v1::Memory& memory) {
  const StageCost& stage = estimate.fullest;
  const double peak = job.calibration.Peak(stage.peak());
  // Margins and what measured runs add are of no known kind, so they count as buffers.
  const double scale = peak < stage.peak() ? peak / stage.peak() : 1;
  const auto whole = [&](double bytes) { return static_cast<int64_t>(bytes * scale); };
  memory.set_parameter_bytes(whole(stage.parameters));
  memory.set_gradient_bytes(whole(stage.gradients));
  memory.set_optimizer_bytes(whole(stage.state));
  memory.set_activation_bytes(whole(stage.activations() - stage.activation_margin()));
  memory.set_buffer_bytes(whole(stage.buffers + stage.copies + stage.activation_margin() +
                                std::max(0.0, peak - stage.peak())));
  memory.set_peak_bytes(memory.parameter_bytes() + memory.gradient_bytes() +
                        memory.optimizer_bytes() + memory.activation_bytes() +
                        memory.buffer_bytes());
  memory.set_capacity_bytes(static_cast<int64_t>(estimate.capacity));
}

void DescribeTimes(const Estimate& estimate, int micro_batches, v1::Candidate::Times& times) {
  const StageCost& stage = estimate.slowest;
  times.set_compute_seconds(micro_batches * stage.compute);
  times.set_recompute_seconds(micro_batches * stage.recompute);
  times.set_communication_seconds(micro_batches * stage.communication + stage.synchronization);
  times.set_bubble_seconds(estimate.bubble_seconds);
  times.set_optimizer_seconds(stage.optimizer);
}

void DescribeDevices(const Candidate& candidate, v1::Candidate& out) {
  const Layout& layout = candidate.layout;
  for (const auto& [name, size] :
       {std::pair("pp", layout.pipeline), std::pair("dp", layout.data),
        std::pair("cp", layout.context), std::pair("tp", layout.tensor)}) {
    v1::Mesh::Axis& axis = *out.mutable_mesh()->add_axes();
    axis.set_name(name);
    axis.set_size(size);
  }
  auto device = candidate.devices.begin();
  for (int rank = 0; rank < layout.pipeline; ++rank) {
    v1::Candidate::Stage& stage = *out.add_stages();
    for (int64_t index = 0; index < layout.stage_devices(); ++index)
      stage.add_devices((device++)->value());
    out.mutable_mesh()->mutable_devices()->MergeFrom(stage.devices());
    for (size_t part = rank; part < layout.layers.size(); part += layout.pipeline)
      stage.set_layers(stage.layers() + layout.layers[part]);
    if (candidate.nodes.empty()) continue;
    for (const std::string_view node : candidate.nodes[rank]) stage.add_nodes(node);
  }
}

}  // namespace

absl::StatusOr<v1::Candidate> DescribeCandidate(const Job& job, const Candidate& candidate,
                                                double step_flops) {
  const Estimate& estimate = candidate.estimate;
  if (job.calibration.Peak(estimate.fullest.peak()) > 0x1p62) {
    return LimitExceeded("job.fixed", "needs over 2^62 bytes on one device");
  }
  v1::Candidate out;
  *out.mutable_parallelism() = DescribeLayout(candidate.layout);
  out.set_step_seconds(estimate.step_seconds);
  out.set_fits(estimate.fits);
  out.set_micro_batches(candidate.layout.MicroBatches(job.batch));
  double peak_flops = 0;
  for (const DeviceId device : candidate.devices)
    peak_flops += job.cluster.TypeOf(device).processor.flops.per_second;
  if (peak_flops * estimate.step_seconds > 0)
    out.set_model_flops_utilization(step_flops / estimate.step_seconds / peak_flops);
  if (job.shape)
    out.set_tokens_per_second(static_cast<double>(job.shape->sequence_length) * job.batch /
                              estimate.step_seconds);
  DescribeMemory(job, estimate, *out.mutable_memory());
  DescribeTimes(estimate, out.micro_batches(), *out.mutable_times());
  DescribeDevices(candidate, out);
  if (job.trainer != Trainer::kAny) *out.mutable_launch() = LaunchOf(job, candidate.layout);
  return out;
}

void AddProvenance(const std::vector<std::string>& assumptions, v1::AutoTuneResponse& response) {
  // Of all that ranks must agree on in order to run together. These messages have no maps, so
  // their bytes are stable.
  Fingerprint fingerprint;
  for (const v1::Candidate& candidate : response.candidates()) {
    fingerprint.Add(candidate.parallelism().SerializeAsString());
    for (const v1::Candidate::Stage& stage : candidate.stages())
      fingerprint.Add(stage.SerializeAsString());
  }
  for (const v1::InputPlan& plan : response.input_plans()) {
    fingerprint.Add(plan.pool().SerializeAsString());
    for (const auto& allocation : plan.operators()) fingerprint.Add(allocation.SerializeAsString());
  }
  DescribeProvenance(fingerprint, assumptions, *response.mutable_provenance());
}

}  // namespace shardplan::autotune
