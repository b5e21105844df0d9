#include "core/autotune/job.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "core/autotune/parallelism.h"
#include "core/autotune/rules.h"
#include "core/base/checks.h"
#include "core/base/errors.h"
#include "core/cost/optimizer.h"
#include "core/model/transformer.h"
#include "shardplan/v1/autotune.pb.h"

namespace shardplan::autotune {
namespace {

constexpr int kDefaultCandidates = 5;
constexpr int kMaxCandidates = 64;
constexpr int kMaxMeasuredRuns = 64;
constexpr double kMaxMargin = 100;
// The layer template follows what Megatron-LM keeps.
constexpr double kMegatronMargin = 0.3;

absl::StatusOr<Trainer> ReadTrainer(const std::string& text) {
  const std::string name = absl::AsciiStrToLower(absl::StripAsciiWhitespace(text));
  if (name.empty()) return Trainer::kAny;
  if (name == "megatron" || name == "megatron-lm") return Trainer::kMegatron;
  if (name == "torchtitan") return Trainer::kTorchTitan;
  if (name == "deepspeed") return Trainer::kDeepSpeed;
  return InvalidField(
      "job.trainer", absl::StrCat("must be megatron, torchtitan or deepspeed, not ", Quoted(text)));
}

absl::Status ReadTransformer(const v1::TrainingJob& proto, Job& job,
                             std::vector<std::string>& assumptions) {
  v1::Transformer transformer = proto.transformer();
  // DeepSpeed runs the caller's own model.
  const bool brings_model =
      job.trainer == Trainer::kMegatron || job.trainer == Trainer::kTorchTitan;
  if (job.trainer != Trainer::kAny && !transformer.has_fused_kernels())
    transformer.set_fused_kernels(brings_model);
  if (brings_model) job.overheads.weight_slowdown = 1;  // They gather packed buffers.
  job.memory_margin = proto.memory_margin();
  if (!proto.has_memory_margin()) {
    job.memory_margin = job.trainer == Trainer::kMegatron ? kMegatronMargin : 1;
    assumptions.push_back(absl::StrCat("job.memory_margin is taken as ", job.memory_margin,
                                       "; that margin counts as buffers."));
  }
  ABSL_ASSIGN_OR_RETURN(job.shape, ResolveTransformer(transformer, "job.transformer", assumptions));
  return absl::OkStatus();
}

// The first dimension of the graph's first input.
int64_t SamplesOf(const v1::Graph& graph) {
  std::set<std::string_view> written;
  for (const v1::Node& node : graph.nodes())
    written.insert(node.outputs().begin(), node.outputs().end());
  for (const v1::Tensor& tensor : graph.tensors()) {
    const bool is_input =
        tensor.kind() == v1::Tensor::INPUT ||
        (tensor.kind() == v1::Tensor::KIND_UNSPECIFIED && !written.contains(tensor.name()));
    if (is_input && !tensor.shape().empty())
      return std::clamp<int64_t>(tensor.shape(0), 1, kMaxBatch);
  }
  return 1;
}

// Closes the choices that a graph does not have.
absl::Status NarrowToGraph(int samples, const std::string& field, Layout& layout) {
  constexpr auto kCounts = std::to_array<std::pair<std::string_view, int Layout::*>>(
      {{"tensor", &Layout::tensor},
       {"context", &Layout::context},
       {"expert", &Layout::expert},
       {"virtual_stages", &Layout::virtual_stages}});
  const auto refuse = [&](std::string_view name, std::string_view allowed) {
    return InvalidField(absl::StrCat(field, ".", name),
                        absl::StrCat("must be ", allowed, " for a graph"));
  };
  for (const auto& [name, count] : kCounts) {
    if (layout.*count > 1) return refuse(name, "1");
    layout.*count = 1;
  }
  if (layout.sequence_parallel == true) return refuse("sequence_parallel", "false");
  if (layout.recompute == Recompute::kSelective) return refuse("recompute", "NONE or FULL");
  if (layout.schedule > PipelineSchedule::kOneFOneB)
    return refuse("schedule", "GPIPE or ONE_F_ONE_B");
  if (!layout.layers.empty()) return refuse("layers_per_stage", "empty");
  if (layout.micro_batch != 0 && layout.micro_batch != samples)
    return refuse("micro_batch_size", absl::StrCat(samples));
  layout.sequence_parallel = false;
  layout.micro_batch = samples;
  return absl::OkStatus();
}

absl::Status ReadGraphJob(const v1::Graph& graph, Job& job, std::vector<std::string>& assumptions) {
  if (job.trainer == Trainer::kMegatron || job.trainer == Trainer::kTorchTitan) {
    return InvalidField("job.trainer",
                        "runs its own transformers, not a graph; use job.transformer");
  }
  int samples = job.fixed.micro_batch;
  if (samples == 0) {
    samples = static_cast<int>(SamplesOf(graph));
    assumptions.push_back(absl::StrCat("The graph is taken to hold ", samples,
                                       " samples; job.fixed.micro_batch_size says otherwise."));
  }
  return NarrowToGraph(samples, "job.fixed", job.fixed);
}

absl::Status RequireFigures(const Job& job) {
  const Cluster& cluster = job.cluster;
  const std::vector<DeviceId> available = cluster.AvailableDevices();
  if (available.empty())
    return NoPlan("TOO_FEW_DEVICES", "every device is in inventory.unavailable_devices");
  std::map<DeviceTypeId, bool> has_neighbour;
  for (size_t index = 0; index < available.size(); ++index) {
    const Device& device = cluster.devices[available[index]];
    const auto is_near = [&](size_t other) {
      return other < available.size() && cluster.devices[available[other]].host == device.host;
    };
    has_neighbour[device.type] |= is_near(index - 1) || is_near(index + 1);
  }
  for (const auto& [id, needs_link] : has_neighbour) {
    const DeviceType& type = cluster.types[id];
    const Processor& processor = type.processor;
    if (!type.memory_bytes) return cluster.MissingFigure(id, "memory_bytes", "to know what fits");
    if (needs_link && !type.link) return cluster.MissingFigure(id, "link", "to price transfers");
    if (!job.shape) continue;
    if (processor.flops.per_second == 0)
      return cluster.MissingFigure(id, "flops_per_second", "to time a transformer");
    if (processor.memory_bandwidth.per_second == 0)
      return cluster.MissingFigure(id, "memory_bytes_per_second", "to time a transformer");
    if (job.shape->fp8_matmuls && processor.fp8_flops.per_second == 0) {
      return InvalidField("job.transformer.matmul_dtype",
                          absl::StrCat("is fp8, which ", Quoted(processor.kind), " lacks"));
    }
  }
  return absl::OkStatus();
}

absl::Status RequireDevices(const Job& job) {
  const auto available = std::ssize(job.cluster.AvailableDevices());
  int64_t needed = 1;
  for (const int degree : {job.fixed.data, job.fixed.tensor, job.fixed.pipeline, job.fixed.context})
    needed *= std::max(1, degree);
  needed = std::max<int64_t>({needed, job.fixed.expert, job.fixed.data_shard});
  if (needed <= available) return absl::OkStatus();
  return NoPlan(
      "TOO_FEW_DEVICES",
      absl::StrCat("job.fixed takes ", needed, " devices, and ", available, " are available"),
      {{"available_devices", absl::StrCat(available)}, {"devices_needed", absl::StrCat(needed)}});
}

absl::StatusOr<MeasuredRun> ReadRun(const v1::TrainingJob::Run& proto, const std::string& field,
                                    const Job& job) {
  MeasuredRun run;
  const std::string layout_field = field + ".parallelism";
  ABSL_ASSIGN_OR_RETURN(run.layout, ReadLayout(proto.parallelism(), layout_field));
  if (!job.shape) {
    ABSL_RETURN_IF_ERROR(NarrowToGraph(job.fixed.micro_batch, layout_field, run.layout));
  }
  if (!run.layout.complete())
    return InvalidField(layout_field, "must set every field from data to schedule");
  if (run.layout.data_shard == 0) run.layout.data_shard = run.layout.data;
  ABSL_RETURN_IF_ERROR(Impossibility(job, run.layout).ToStatus(layout_field));
  if (run.layout.devices() > job.cluster.devices.size() &&
      job.cluster.types[DeviceTypeId(0)].network == Link()) {
    return InvalidField("inventory.hosts[0].network",
                        absl::StrCat("is required, because ", field, " ran on several hosts"));
  }
  if (proto.has_step_seconds()) {
    ABSL_RETURN_IF_ERROR(CheckRange(field + ".step_seconds", proto.step_seconds(), 1e-9, 1e9));
    run.step_seconds = proto.step_seconds();
  }
  if (proto.has_peak_bytes()) {
    run.peak_bytes = static_cast<double>(proto.peak_bytes());
    ABSL_RETURN_IF_ERROR(CheckRange(field + ".peak_bytes", *run.peak_bytes, 1, 0x1p60));
  }
  if (!run.step_seconds && !run.peak_bytes)
    return InvalidField(field, "needs step_seconds or peak_bytes");
  return run;
}

}  // namespace

absl::StatusOr<Job> ReadJob(const v1::AutoTuneRequest& request,
                            std::vector<std::string>& assumptions) {
  const v1::TrainingJob& proto = request.job();
  Job job;
  ABSL_ASSIGN_OR_RETURN(job.cluster, ReadInventory(request.inventory(), assumptions));
  ABSL_RETURN_IF_ERROR(
      CheckRange("job.global_batch_size", proto.global_batch_size(), 1, kMaxBatch));
  ABSL_RETURN_IF_ERROR(CheckRange("job.max_candidates", proto.max_candidates(), 0, kMaxCandidates));
  ABSL_RETURN_IF_ERROR(CheckRange("job.memory_margin", proto.memory_margin(), 0, kMaxMargin));
  job.batch = proto.global_batch_size();
  job.max_candidates = proto.max_candidates() > 0 ? proto.max_candidates() : kDefaultCandidates;
  job.workload.training = true;
  ABSL_RETURN_IF_ERROR(
      ReadOptimizer(proto.optimizer(), "job.optimizer", job.workload, assumptions));
  ABSL_ASSIGN_OR_RETURN(job.trainer, ReadTrainer(proto.trainer()));
  ABSL_ASSIGN_OR_RETURN(job.fixed, ReadLayout(proto.fixed(), "job.fixed"));
  if (proto.has_transformer()) {
    ABSL_RETURN_IF_ERROR(ReadTransformer(proto, job, assumptions));
  } else if (proto.has_graph()) {
    ABSL_RETURN_IF_ERROR(ReadGraphJob(proto.graph(), job, assumptions));
  } else {
    return InvalidField("job.transformer", "is required, unless the job has a graph");
  }
  ABSL_RETURN_IF_ERROR(RequireFigures(job));
  ABSL_RETURN_IF_ERROR(RequireDevices(job));

  const bool scores = job.fixed.complete();
  if (scores && job.fixed.data_shard == 0) job.fixed.data_shard = job.fixed.data;
  ABSL_RETURN_IF_ERROR(Impossibility(job, job.fixed).ToStatus("job.fixed"));
  ABSL_RETURN_IF_ERROR(TrainerObjection(job, job.fixed).ToStatus("job.fixed"));
  if (const Objection objection = Hazard(job, job.fixed)) {
    if (!scores) return objection.ToStatus("job.fixed");
    assumptions.push_back(
        absl::StrCat("Warning: ", objection.ToStatus("job.fixed").message(), "."));
  }

  if (proto.measured_size() > kMaxMeasuredRuns) {
    return LimitExceeded("job.measured", absl::StrCat("has ", proto.measured_size(),
                                                      " runs; the limit is ", kMaxMeasuredRuns));
  }
  for (int index = 0; index < proto.measured_size(); ++index) {
    ABSL_ASSIGN_OR_RETURN(MeasuredRun run, ReadRun(proto.measured(index),
                                                   absl::StrCat("job.measured[", index, "]"), job));
    job.measured.push_back(std::move(run));
  }
  return job;
}

}  // namespace shardplan::autotune
