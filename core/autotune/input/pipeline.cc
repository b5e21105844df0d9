#include "core/autotune/input/pipeline.h"

#include <algorithm>
#include <set>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "core/base/checks.h"
#include "core/base/errors.h"
#include "core/hardware/cluster.h"
#include "shardplan/v1/autotune.pb.h"

namespace shardplan::autotune {
namespace {

constexpr double kMaxSeconds = 1e6;
constexpr double kLeastBatchSeconds = 1e-15;
constexpr double kMaxRatio = 1e9;
constexpr double kMaxVisits = 1e15;
constexpr double kMaxOperatorBytes = 0x1p50;
constexpr double kMaxHostBytes = 0x1p62;
constexpr int64_t kMaxAllocations = 1 << 17;  // Operators times hosts.
constexpr double kMapWeight = 8;
constexpr double kOtherWeight = 4;

std::string OperatorField(int index) {
  return absl::StrCat("input_pipeline.operators[", index, "]");
}

double InputsPerOutput(const v1::Operator& op) {
  return op.has_inputs_per_output() ? op.inputs_per_output() : 1;
}

bool HasTime(const v1::Operator& op) { return op.has_cpu_seconds() || op.has_wait_seconds(); }

// Its times are still for one output.
absl::StatusOr<InputOperator> ReadOperator(const v1::Operator& op, const std::string& field) {
  if (op.name().empty()) return InvalidField(field + ".name", "is required");
  if (op.kind() == v1::Operator::KIND_UNSPECIFIED || !v1::Operator::Kind_IsValid(op.kind())) {
    return InvalidField(field + ".kind", "must be SOURCE, MAP, BATCH or SEQUENTIAL");
  }
  const bool sequential = op.kind() == v1::Operator::SEQUENTIAL;
  const int most = sequential ? 1 : kMaxWorkers;
  const double usual_weight = op.kind() == v1::Operator::MAP ? kMapWeight : kOtherWeight;
  const InputOperator read = {
      .cpu_seconds = op.cpu_seconds(),
      .busy_seconds = op.cpu_seconds() + op.wait_seconds(),
      .weight = op.has_weight() ? op.weight() : usual_weight,
      .output_bytes = static_cast<double>(op.output_bytes()),
      .worker_bytes = static_cast<double>(op.worker_bytes()),
      .min_workers = std::max(1, op.min_workers()),
      .max_workers = op.max_workers() == 0 ? most : std::min(most, op.max_workers()),
      .sequential = sequential};
  ABSL_RETURN_IF_ERROR(
      CheckRange(field + ".inputs_per_output", InputsPerOutput(op), 1 / kMaxRatio, kMaxRatio));
  ABSL_RETURN_IF_ERROR(CheckRange(field + ".cpu_seconds", op.cpu_seconds(), 0, kMaxSeconds));
  ABSL_RETURN_IF_ERROR(CheckRange(field + ".wait_seconds", op.wait_seconds(), 0, kMaxSeconds));
  ABSL_RETURN_IF_ERROR(CheckRange(field + ".weight", read.weight, 0, kMaxRatio));
  ABSL_RETURN_IF_ERROR(
      CheckRange(field + ".output_bytes", read.output_bytes, 0, kMaxOperatorBytes));
  ABSL_RETURN_IF_ERROR(
      CheckRange(field + ".worker_bytes", read.worker_bytes, 0, kMaxOperatorBytes));
  ABSL_RETURN_IF_ERROR(CheckRange(field + ".max_workers", op.max_workers(), 0, kMaxWorkers));
  ABSL_RETURN_IF_ERROR(CheckRange(field + ".min_workers", op.min_workers(), 0, read.max_workers));
  return read;
}

// For each operator, those that it reads. No two read the same one.
absl::StatusOr<std::vector<std::vector<int>>> ReadInputs(const v1::InputPipeline& proto) {
  const int count = proto.operators_size();
  absl::flat_hash_map<std::string_view, int> indices;
  for (int index = 0; index < count; ++index) {
    const std::string& name = proto.operators(index).name();
    if (!indices.emplace(name, index).second) {
      return InvalidField(OperatorField(index) + ".name",
                          absl::StrCat(Quoted(name), " is used twice"));
    }
  }
  std::vector<std::vector<int>> inputs(count);
  std::vector<bool> is_read(count);
  for (int index = 0; index < count; ++index) {
    const v1::Operator& op = proto.operators(index);
    const std::string field = OperatorField(index) + ".inputs";
    const bool is_source = op.kind() == v1::Operator::SOURCE;
    if (is_source && !op.inputs().empty()) return InvalidField(field, "must be empty in a SOURCE");
    if (!is_source && op.inputs().empty() && index > 0) inputs[index].push_back(index - 1);
    for (const std::string& name : op.inputs()) {
      const auto found = indices.find(name);
      if (found == indices.end())
        return InvalidField(field, absl::StrCat("no operator is named ", Quoted(name)));
      inputs[index].push_back(found->second);
    }
    for (const int input : inputs[index]) {
      if (is_read[input]) {
        return InvalidField(field, absl::StrCat(Quoted(proto.operators(input).name()),
                                                " is read twice; the operators must form a tree"));
      }
      is_read[input] = true;
    }
  }
  return inputs;
}

// Finds the root, and turns times for one output into times for one batch.
absl::Status CountVisits(const v1::InputPipeline& proto, InputPipeline& pipeline) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<std::vector<int>> inputs, ReadInputs(proto));
  std::vector<bool> is_read(inputs.size());
  for (const std::vector<int>& each : inputs) {
    for (const int input : each) is_read[input] = true;
  }
  const auto root = std::find(is_read.rbegin(), is_read.rend(), false);
  if (root == is_read.rend()) {
    return InvalidField("input_pipeline.operators", "form a cycle: every one is read by another");
  }
  pipeline.root = static_cast<int>(is_read.rend() - root) - 1;

  std::vector<double> visits(inputs.size());
  std::vector<double> samples(inputs.size(), 1);
  visits[pipeline.root] = 1;
  for (std::vector<int> pending = {pipeline.root}; !pending.empty();) {
    const int index = pending.back();
    pending.pop_back();
    const v1::Operator& op = proto.operators(index);
    pipeline.operators[index].cpu_seconds *= visits[index];
    pipeline.operators[index].busy_seconds *= visits[index];
    if (op.kind() == v1::Operator::BATCH && op.has_inputs_per_output()) {
      samples[index] *= op.inputs_per_output();
      pipeline.batch_size = std::max(pipeline.batch_size.value_or(0), samples[index]);
    }
    for (const int input : inputs[index]) {
      visits[input] = visits[index] * InputsPerOutput(op);
      if (!InRange(visits[input], 1 / kMaxVisits, kMaxVisits)) {
        return InvalidField(OperatorField(index) + ".inputs_per_output",
                            absl::StrCat("makes a batch take ", visits[input],
                                         " inputs; that must be from 1e-15 to 1e15"));
      }
      samples[input] = samples[index];
      pipeline.operators[input].taken_at_once = InputsPerOutput(op);
      pending.push_back(input);
    }
  }
  const auto stray = static_cast<int>(std::ranges::find(visits, 0) - visits.begin());
  if (stray == proto.operators_size()) return absl::OkStatus();
  return InvalidField(
      OperatorField(stray),
      absl::StrCat(Quoted(proto.operators(stray).name()), " does not lead to the root, ",
                   Quoted(proto.operators(pipeline.root).name()),
                   "; the operators must form one tree"));
}

absl::StatusOr<int64_t> CountDevices(const v1::Host& host, const std::string& field) {
  int64_t devices = 0;
  for (int index = 0; index < host.devices_size(); ++index) {
    const int count = host.devices(index).has_count() ? host.devices(index).count() : 1;
    ABSL_RETURN_IF_ERROR(
        CheckRange(absl::StrCat(field, ".devices[", index, "].count"), count, 0, kMaxDevices));
    devices += count;
  }
  ABSL_RETURN_IF_ERROR(
      CheckRange(field + ".devices", static_cast<double>(devices), 0, kMaxDevices));
  return devices;
}

absl::StatusOr<HostShare> ReadHostShare(const v1::InputPipeline& proto, const v1::Host& host,
                                        int devices, const std::string& field,
                                        std::set<std::string>& notes) {
  if (host.cpu_cores() == 0)
    return InvalidField(field + ".cpu_cores", "is required, to size an input pipeline");
  ABSL_RETURN_IF_ERROR(CheckRange(field + ".cpu_cores", host.cpu_cores(), 1e-6, 1e6));
  HostShare share = {.copies = proto.copies_per_host() > 0 ? proto.copies_per_host()
                                                           : std::max(1, devices)};
  if (proto.copies_per_host() == 0 && devices > 1) {
    notes.insert("A host runs one copy of the input pipeline for each of its devices.");
  }
  const double cores = host.cpu_cores() / share.copies;
  double reserved = proto.reserved_cores_per_copy();
  if (!proto.has_reserved_cores_per_copy() && devices > 0) {
    reserved = std::min(1.0, cores / 2);
    notes.insert("Each copy leaves the trainer one core, or half of its cores if that is less.");
  }
  if (reserved >= cores) {
    return NoPlan(
        "NO_CORES",
        absl::StrFormat(
            "%s has %g cpu_cores for each of %d copies, and reserved_cores_per_copy keeps %g",
            field, cores, share.copies, reserved));
  }
  share.cores = cores - reserved;

  const auto memory = static_cast<double>(host.memory_bytes());
  const auto shared = static_cast<double>(host.shared_memory_bytes());
  ABSL_RETURN_IF_ERROR(CheckRange(field + ".memory_bytes", memory, 0, kMaxHostBytes));
  ABSL_RETURN_IF_ERROR(CheckRange(field + ".shared_memory_bytes", shared, 0, kMaxHostBytes));
  if (memory > 0) {
    share.memory_bytes = memory / share.copies;
  } else if (std::ranges::any_of(proto.operators(), [](const v1::Operator& op) {
               return op.output_bytes() + op.worker_bytes() > 0;
             })) {
    return InvalidField(field + ".memory_bytes",
                        "is required, because operators state their sizes");
  }
  if (host.has_shared_memory_bytes()) {
    share.shared_memory_bytes = shared / share.copies;
  } else if (proto.shared_workers()) {
    notes.insert(
        "Shared memory is taken to be as large as the RAM; in a container, state "
        "shared_memory_bytes.");
  }
  return share;
}

}  // namespace

absl::StatusOr<InputPipeline> ReadInputPipeline(const v1::InputPipeline& proto,
                                                std::vector<std::string>& assumptions) {
  const int count = proto.operators_size();
  if (count == 0) return InvalidField("input_pipeline.operators", "is empty");
  if (count > kMaxOperators) {
    return LimitExceeded("input_pipeline.operators",
                         absl::StrCat("has ", count, "; the limit is ", kMaxOperators));
  }
  ABSL_RETURN_IF_ERROR(
      CheckRange("input_pipeline.copies_per_host", proto.copies_per_host(), 0, kMaxDevices));
  ABSL_RETURN_IF_ERROR(CheckRange("input_pipeline.target_batches_per_second",
                                  proto.target_batches_per_second(), 0, 1e15));
  ABSL_RETURN_IF_ERROR(CheckRange("input_pipeline.reserved_cores_per_copy",
                                  proto.reserved_cores_per_copy(), 0, 1e6));
  InputPipeline pipeline;
  pipeline.shared_workers = proto.shared_workers();
  if (proto.target_batches_per_second() > 0) pipeline.target = proto.target_batches_per_second();
  for (int index = 0; index < count; ++index) {
    ABSL_ASSIGN_OR_RETURN(pipeline.operators.emplace_back(),
                          ReadOperator(proto.operators(index), OperatorField(index)));
  }
  ABSL_RETURN_IF_ERROR(CountVisits(proto, pipeline));

  const auto timed = std::ranges::count_if(proto.operators(), HasTime);
  pipeline.timed = timed > 0;
  if (!pipeline.timed) {
    assumptions.emplace_back(
        "No operator has a time, so weights share out the cores and no rate is predicted.");
  } else if (std::ranges::max(pipeline.operators, {}, &InputOperator::busy_seconds).busy_seconds <
             kLeastBatchSeconds) {
    return InvalidField("input_pipeline.operators",
                        "take no time; state cpu_seconds, or leave all times unset to use weights");
  } else if (timed < count) {
    assumptions.push_back(absl::StrCat("Of ", count, " operators, the ", count - timed,
                                       " without a time are taken to be free."));
  }
  if (!pipeline.shared_workers) return pipeline;
  const int least =
      std::ranges::max(pipeline.operators, {}, &InputOperator::min_workers).min_workers;
  for (int index = 0; index < count; ++index) {
    const InputOperator& op = pipeline.operators[index];
    if (op.sequential || op.max_workers >= least) continue;
    return InvalidField(OperatorField(index) + ".max_workers",
                        "is under another operator's min_workers, and they share their workers");
  }
  return pipeline;
}

absl::StatusOr<std::vector<std::optional<HostShare>>> ReadHostShares(
    const v1::AutoTuneRequest& request, std::vector<std::string>& assumptions) {
  const auto& hosts = request.inventory().hosts();
  if (hosts.empty()) return InvalidField("inventory.hosts", "is empty");
  if (int64_t{hosts.size()} * request.input_pipeline().operators_size() > kMaxAllocations) {
    return LimitExceeded("inventory.hosts",
                         absl::StrCat("times the operators is past the limit of ", kMaxAllocations,
                                      "; list like hosts once, with a count"));
  }
  std::vector<std::optional<HostShare>> shares(hosts.size());
  std::set<std::string> notes;
  for (int index = 0; index < hosts.size(); ++index) {
    const std::string field = absl::StrCat("inventory.hosts[", index, "]");
    ABSL_RETURN_IF_ERROR(CheckRange(field + ".count", hosts[index].count(), 0, kMaxDevices));
    ABSL_ASSIGN_OR_RETURN(const int64_t devices, CountDevices(hosts[index], field));
    if ((hosts[index].has_count() && hosts[index].count() == 0) ||
        (request.has_job() && devices == 0))
      continue;
    ABSL_ASSIGN_OR_RETURN(shares[index], ReadHostShare(request.input_pipeline(), hosts[index],
                                                       static_cast<int>(devices), field, notes));
  }
  assumptions.append_range(notes);
  return shares;
}

}  // namespace shardplan::autotune
