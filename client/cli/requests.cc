#include "client/cli/requests.h"

#include <algorithm>
#include <filesystem>
#include <functional>
#include <initializer_list>
#include <string_view>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "client/cli/devices.h"
#include "client/cli/files.h"
#include "client/cli/json.h"
#include "client/cli/short_form.h"
#include "client/onnx/importer.h"
#include "core/base/errors.h"
#include "core/model/dtype.h"

namespace shardplan::cli {
namespace {

using Assumptions = std::vector<std::string>;

// Refuses any of these options that is given.
absl::Status OnlyFor(std::string_view what, std::initializer_list<const char*> names,
                     const Options& options) {
  for (const char* name : names) {
    if (options.contains(name)) return BadUsage(absl::StrCat("--", name, " is only for ", what));
  }
  return absl::OkStatus();
}

absl::Status SetCount(const Options& options, const char* name,
                      const std::function<void(int)>& set) {
  if (!options.contains(name)) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const int count, ReadCount(name, options.at(name)));
  set(count);
  return absl::OkStatus();
}

// A choice may be in either case, and have underscores for its dashes.
template <typename T>
absl::Status SetChoice(const Options& options, const char* name,
                       std::initializer_list<std::pair<std::string_view, T>> choices,
                       const std::function<void(T)>& set) {
  if (!options.contains(name)) return absl::OkStatus();
  const std::string word = absl::StrReplaceAll(options.at(name), {{"_", "-"}});
  std::vector<std::string_view> words;
  for (const auto& [spelling, choice] : choices) {
    words.push_back(spelling);
    if (!absl::EqualsIgnoreCase(word, spelling)) continue;
    set(choice);
    return absl::OkStatus();
  }
  return BadValue(name, "one of " + absl::StrJoin(words, ", "), options.at(name));
}

absl::StatusOr<client::OnnxOptions> ReadOnnxOptions(const Options& options) {
  client::OnnxOptions onnx;
  if (options.contains("dtype")) onnx.float_dtype = options.at("dtype");
  if (const auto dtype = ParseDtype(onnx.float_dtype); !dtype || !dtype->floating) {
    return BadValue("dtype", "a floating-point type, such as bf16", onnx.float_dtype);
  }
  if (!options.contains("dim")) return onnx;
  for (const std::string_view item : Items(options.at("dim"), ',')) {
    const size_t equals = item.rfind('=');
    int64_t size = 0;
    if (equals == 0 || equals == std::string_view::npos ||
        !absl::SimpleAtoi(item.substr(equals + 1), &size) || size < 0) {
      return BadValue("dim", "names and sizes, such as batch=8,sequence=512", item);
    }
    onnx.dimensions[std::string(absl::StripAsciiWhitespace(item.substr(0, equals)))] = size;
  }
  return onnx;
}

constexpr std::string_view kBinaryExtension = ".binpb";

// Another message may well decode too, but then leaves fields over.
absl::Status ParseBinary(std::string_view bytes, google::protobuf::Message& request) {
  if (request.ParseFromString(bytes) && request.GetReflection()->GetUnknownFields(request).empty())
    return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat("is not an encoded ", request.GetTypeName()));
}

// A serialised model starts with the tag of its IR version, as no JSON does.
bool IsOnnx(const std::string& path, std::string_view contents) {
  if (HasExtension(path, kBinaryExtension)) return false;
  return HasExtension(path, ".onnx") || contents.starts_with('\x08');
}

absl::StatusOr<client::OnnxModel> ReadOnnx(std::string_view contents,
                                           const client::OnnxOptions& options) {
  if (contents.starts_with("version https://git-lfs")) {
    return absl::InvalidArgumentError("is a Git LFS pointer; fetch the model with git lfs pull");
  }
  absl::StatusOr<client::OnnxModel> model = client::ImportOnnx(contents, options);
  ErrorDetails details = DetailsOf(model.status());
  if (details.reason != client::kUnboundDimension) return model;
  return absl::InvalidArgumentError(
      absl::StrCat(model.status().message(), "; add --dim '", details.metadata["example"], "'"));
}

// `holder` is the part of `request` that has the model. Sets `is_model` if the file is only that.
// A large request or graph is parsed once; the keys are looked at only after both have failed.
template <typename Holder>
absl::Status ReadJsonFile(std::string_view text, google::protobuf::Message& request,
                          const std::function<Holder&()>& holder, bool& is_model) {
  absl::Status as_request = ParseJson(text, request);
  if (as_request.ok()) return as_request;
  if (text.contains('\0')) {
    return absl::InvalidArgumentError("is neither an ONNX model nor JSON in UTF-8");
  }
  is_model = true;
  request.Clear();
  absl::Status as_graph = ParseJson(text, *holder().mutable_graph());
  if (as_graph.ok()) return as_graph;
  google::protobuf::Struct& object = *holder().mutable_transformer()->mutable_hf_config();
  if (absl::Status as_object = ParseJson(text, object); !as_object.ok()) {
    // The text is malformed. The reading that knew its fields words that best.
    for (const absl::Status& status : {as_request, as_graph}) {
      if (!absl::StrContains(status.message(), "no such field")) return status;
    }
    return as_object;
  }
  const auto has = [&](std::initializer_list<const char*> keys) {
    return std::ranges::any_of(keys,
                               [&](const char* key) { return object.fields().contains(key); });
  };
  if (has({"model_type", "architectures", "hidden_size"})) return absl::OkStatus();
  return has({"nodes"}) ? as_graph : ExplainMixUp(text, as_request);
}

// Returns whether the file is a model, and not a whole request.
template <typename Holder>
absl::StatusOr<bool> ReadInput(const Invocation& invocation, google::protobuf::Message& request,
                               const std::function<Holder&()>& holder, Assumptions& assumptions) {
  const std::string& path = invocation.files[0];
  const Options& options = invocation.request_options;
  if (std::error_code absent; std::filesystem::is_directory(path, absent)) {
    return InFile(path, absl::InvalidArgumentError(
                            "is a folder; name the config.json or the ONNX model in it"));
  }
  const absl::StatusOr<std::string> contents = ReadFile(path);
  ABSL_RETURN_IF_ERROR(InFile(path, contents.status()));
  if (IsOnnx(path, *contents)) {
    ABSL_RETURN_IF_ERROR(OnlyFor("a config.json; --dim sizes an ONNX model",
                                 {"sequence-length", "micro-batch-size"}, options));
    ABSL_ASSIGN_OR_RETURN(const client::OnnxOptions onnx, ReadOnnxOptions(options));
    absl::StatusOr<client::OnnxModel> model = ReadOnnx(*contents, onnx);
    ABSL_RETURN_IF_ERROR(InFile(path, model.status()));
    *holder().mutable_graph() = std::move(model->graph);
    assumptions.append_range(model->assumptions);
    return true;
  }
  bool is_model = false;
  ABSL_RETURN_IF_ERROR(InFile(path, HasExtension(path, kBinaryExtension)
                                        ? ParseBinary(*contents, request)
                                        : ReadJsonFile(*contents, request, holder, is_model)));
  ABSL_RETURN_IF_ERROR(OnlyFor("an ONNX model", {"dim"}, options));
  const bool adjusted = options.contains("sequence-length") || options.contains("dtype");
  if (!adjusted && !is_model) return false;
  if (!holder().has_transformer()) {
    ABSL_RETURN_IF_ERROR(OnlyFor("a config.json", {"sequence-length"}, options));
    ABSL_RETURN_IF_ERROR(OnlyFor("a config.json or an ONNX model", {"dtype"}, options));
    return is_model;
  }
  v1::Transformer& transformer = *holder().mutable_transformer();
  if (options.contains("dtype")) transformer.set_dtype(options.at("dtype"));
  ABSL_RETURN_IF_ERROR(SetCount(options, "sequence-length",
                                [&](int count) { transformer.set_sequence_length(count); }));
  if (transformer.sequence_length() != 0) return is_model;
  return BadUsage("--sequence-length is required: a config.json gives only the maximum");
}

template <typename Request>
absl::Status ReadHardware(const Options& options, bool required, Request& request,
                          Assumptions& assumptions) {
  if (options.contains("devices")) {
    if (options.contains("inventory")) return BadUsage("give --devices or --inventory, not both");
    ABSL_ASSIGN_OR_RETURN(*request.mutable_inventory(), ReadDeviceList(options, assumptions));
    return absl::OkStatus();
  }
  ABSL_RETURN_IF_ERROR(OnlyFor("--devices", {"devices-per-host", "network"}, options));
  if (options.contains("inventory")) {
    request.clear_inventory();
    return ReadJson(options.at("inventory"), *request.mutable_inventory());
  }
  if (!required) return absl::OkStatus();
  return BadUsage("a model needs hardware: give --devices, such as 8xh100-sxm, or --inventory");
}

absl::Status ReadGoal(const Options& options, v1::PartitionRequest& request) {
  using Request = v1::PartitionRequest;
  const auto set_goal = [&](Request::GoalCase goal) {
    if (goal == Request::kThroughput) request.mutable_throughput();
    if (goal == Request::kFit) request.mutable_fit();
    if (goal == Request::kLatency) request.mutable_latency();
    if (goal == Request::kLatency) request.mutable_inference();
    if (goal == Request::kFusion) request.mutable_fusion();
  };
  ABSL_RETURN_IF_ERROR(SetChoice<Request::GoalCase>(options, "goal",
                                                    {{"throughput", Request::kThroughput},
                                                     {"fit", Request::kFit},
                                                     {"latency", Request::kLatency},
                                                     {"fusion", Request::kFusion}},
                                                    set_goal));
  if (!request.has_fit()) {
    ABSL_RETURN_IF_ERROR(OnlyFor("--goal fit", {"saturate"}, options));
  }
  if (options.contains("saturate")) request.mutable_fit()->set_saturate(true);
  if (!request.has_fusion()) {
    ABSL_RETURN_IF_ERROR(OnlyFor("--goal fusion", {"max-nodes"}, options));
  }
  ABSL_RETURN_IF_ERROR(SetCount(
      options, "max-nodes", [&](int count) { request.mutable_fusion()->set_max_nodes(count); }));
  if (request.goal_case() != Request::GOAL_NOT_SET && !request.has_throughput()) {
    return OnlyFor("--goal throughput", {"parts", "replication", "max-parts-per-device"}, options);
  }
  const auto goal = [&] { return request.mutable_throughput(); };
  ABSL_RETURN_IF_ERROR(SetCount(options, "parts", [&](int count) { goal()->set_parts(count); }));
  ABSL_RETURN_IF_ERROR(SetCount(options, "max-parts-per-device",
                                [&](int count) { goal()->set_max_parts_per_device(count); }));
  return SetChoice<v1::Throughput::Replication>(options, "replication",
                                                {{"whole-pipeline", v1::Throughput::WHOLE_PIPELINE},
                                                 {"per-part", v1::Throughput::PER_PART},
                                                 {"none", v1::Throughput::NONE}},
                                                [&](auto mode) { goal()->set_replication(mode); });
}

absl::Status ReadWorkload(const Options& options, v1::PartitionRequest& request) {
  if (options.contains("inference")) request.mutable_inference();
  if (request.has_inference()) {
    ABSL_RETURN_IF_ERROR(OnlyFor("training", {"micro-batches", "schedule", "recompute"}, options));
    return SetCount(options, "micro-batch-size",
                    [&](int count) { request.mutable_inference()->set_micro_batch_size(count); });
  }
  const auto training = [&] { return request.mutable_training(); };
  ABSL_RETURN_IF_ERROR(
      SetCount(options, "micro-batches", [&](int count) { training()->set_micro_batches(count); }));
  ABSL_RETURN_IF_ERROR(SetCount(options, "micro-batch-size",
                                [&](int count) { training()->set_micro_batch_size(count); }));
  ABSL_RETURN_IF_ERROR(
      SetChoice<v1::Recompute>(options, "recompute", {{"none", v1::NONE}, {"full", v1::FULL}},
                               [&](auto mode) { training()->set_recompute(mode); }));
  return SetChoice<v1::Schedule>(options, "schedule",
                                 {{"1f1b", v1::ONE_F_ONE_B},
                                  {"gpipe", v1::GPIPE},
                                  {"interleaved", v1::INTERLEAVED},
                                  {"zero-bubble", v1::ZERO_BUBBLE}},
                                 [&](auto schedule) { training()->set_schedule(schedule); });
}

}  // namespace

absl::Status ReadRequest(const Invocation& invocation, v1::PartitionRequest& request,
                         Assumptions& assumptions) {
  const Options& options = invocation.request_options;
  ABSL_ASSIGN_OR_RETURN(const bool is_model,
                        ReadInput<v1::PartitionRequest>(
                            invocation, request, [&]() -> auto& { return request; }, assumptions));
  ABSL_RETURN_IF_ERROR(ReadGoal(options, request));
  ABSL_RETURN_IF_ERROR(ReadWorkload(options, request));
  if (options.contains("keep-whole")) {
    for (const std::string_view pattern : Items(options.at("keep-whole"), ',')) {
      request.add_keep_whole(pattern);
    }
  }
  return ReadHardware(options, is_model && !request.has_fusion(), request, assumptions);
}

absl::Status ReadRequest(const Invocation& invocation, v1::AutoTuneRequest& request,
                         Assumptions& assumptions) {
  const Options& options = invocation.request_options;
  const auto job = [&]() -> v1::TrainingJob& { return *request.mutable_job(); };
  ABSL_ASSIGN_OR_RETURN(const bool is_model,
                        ReadInput<v1::TrainingJob>(invocation, request, job, assumptions));
  if (is_model && !options.contains("global-batch-size")) {
    return BadUsage("--global-batch-size is required with a model");
  }
  ABSL_RETURN_IF_ERROR(SetCount(options, "global-batch-size",
                                [&](int count) { job().set_global_batch_size(count); }));
  ABSL_RETURN_IF_ERROR(SetCount(options, "micro-batch-size", [&](int count) {
    job().mutable_fixed()->set_micro_batch_size(count);
  }));
  if (options.contains("trainer")) job().set_trainer(options.at("trainer"));
  return ReadHardware(options, is_model, request, assumptions);
}

absl::Status ReadRequest(const Invocation& invocation, v1::RedistributeRequest& request,
                         Assumptions& /*assumptions*/) {
  if (invocation.files.empty()) return ReadShortForm(invocation.request_options, request);
  const std::string& path = invocation.files[0];
  if (!HasExtension(path, kBinaryExtension)) return ReadJson(path, request);
  const absl::StatusOr<std::string> bytes = ReadFile(path);
  return InFile(path, bytes.ok() ? ParseBinary(*bytes, request) : bytes.status());
}

}  // namespace shardplan::cli
