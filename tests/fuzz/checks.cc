#include "tests/fuzz/checks.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/str_split.h"
#include "client/onnx/importer.h"
#include "core/base/errors.h"
#include "core/planner.h"
#include "gtest/gtest.h"
#include "tests/redistribute/machine.h"
#include "tests/testing/text_proto.h"

namespace shardplan::fuzz {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

// Sums taken in another order, and the searches' own tolerance.
constexpr double kTolerance = 1e-7;

// No number in a response is negative, infinite or NaN.
void ExpectSaneNumbers(const Message& message) {
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  std::vector<const FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const FieldDescriptor* field : fields) {
    double number = 0;
    if (field->is_repeated()) {
      if (field->message_type() == nullptr) continue;
      for (int index = 0; index < reflection.FieldSize(message, field); ++index) {
        ExpectSaneNumbers(reflection.GetRepeatedMessage(message, field, index));
      }
    } else if (field->message_type() != nullptr) {
      ExpectSaneNumbers(reflection.GetMessage(message, field));
    } else if (field->cpp_type() == FieldDescriptor::CPPTYPE_DOUBLE) {
      number = reflection.GetDouble(message, field);
    } else if (field->cpp_type() == FieldDescriptor::CPPTYPE_INT64) {
      number = static_cast<double>(reflection.GetInt64(message, field));
    } else if (field->cpp_type() == FieldDescriptor::CPPTYPE_INT32) {
      number = reflection.GetInt32(message, field);
    }
    EXPECT_TRUE(std::isfinite(number) && number >= 0) << field->full_name() << " is " << number;
  }
}

// Its text is UTF-8.
template <typename Proto>
void ExpectReadable(const Proto& message) {
  EXPECT_TRUE(Proto().ParseFromString(message.SerializeAsString()));
}

void ExpectClearRefusal(const absl::Status& status) {
  const ErrorDetails details = DetailsOf(status);
  if (absl::IsInvalidArgument(status)) {
    EXPECT_NE(details.field, "") << status;
  } else {
    EXPECT_TRUE(absl::IsFailedPrecondition(status) || absl::IsResourceExhausted(status)) << status;
    EXPECT_NE(details.reason, "") << status;
  }
}

// The answer, after checking what all calls promise. It is CANCELLED if `cancellation` is set.
template <typename Request, typename Response>
absl::StatusOr<Response> Answer(absl::StatusOr<Response> (*call)(const Request&,
                                                                 const Cancellation&),
                                const Request& request, const Cancellation& cancellation) {
  absl::StatusOr<Response> response = call(request, cancellation);
  if (response.ok()) {
    ExpectSaneNumbers(*response);
    ExpectReadable(*response);
  } else if (!cancellation.cancelled() || !absl::IsCancelled(response.status())) {
    ExpectClearRefusal(response.status());
  }
  if (cancellation.cancelled()) return absl::CancelledError();
  return response;
}

// Parses `bytes` into `request`, and expects the same answer twice.
template <typename Request, typename Response>
absl::StatusOr<Response> SteadyAnswer(absl::StatusOr<Response> (*call)(const Request&,
                                                                       const Cancellation&),
                                      std::string_view bytes, Request& request,
                                      const Cancellation& cancellation) {
  if (!request.ParseFromString(bytes)) return absl::InvalidArgumentError("not a request");
  absl::StatusOr<Response> response = Answer(call, request, cancellation);
  // A copy's maps have another order.
  const absl::StatusOr<Response> again = call(Request(request), cancellation);
  if (cancellation.cancelled()) return absl::CancelledError();
  EXPECT_EQ(again.status(), response.status());
  EXPECT_TRUE(!again.ok() || !response.ok() ||
              again->SerializeAsString() == response->SerializeAsString())
      << again->DebugString() << "differs from\n"
      << response->DebugString();
  return response;
}

void ExpectAvailable(const google::protobuf::RepeatedField<int>& devices,
                     const v1::Inventory& inventory) {
  const std::set<int> distinct(devices.begin(), devices.end());
  EXPECT_EQ(std::ssize(distinct), devices.size());
  for (const int device : inventory.unavailable_devices()) EXPECT_FALSE(distinct.contains(device));
}

// By the node's name.
using PartIndices = std::map<std::string_view, int>;

void ExpectDataFlowsForward(const v1::Graph& graph, const PartIndices& parts) {
  std::map<std::string_view, int> writers;
  for (const v1::Node& node : graph.nodes()) {
    for (const std::string& output : node.outputs()) writers[output] = parts.at(node.name());
  }
  for (const v1::Node& node : graph.nodes()) {
    for (const std::string& input : node.inputs()) {
      EXPECT_LE(writers[input], parts.at(node.name())) << input;
    }
  }
}

void ExpectConstraintsKept(const v1::PartitionRequest& request, const v1::PartitionResponse& plan,
                           const PartIndices& parts) {
  for (const v1::Part& fixed : request.fixed_parts()) {
    for (const std::string& node : fixed.nodes()) {
      EXPECT_EQ(parts.at(node), parts.at(fixed.nodes(0))) << node;
      EXPECT_TRUE(fixed.devices().empty() ||
                  std::ranges::equal(fixed.devices(), plan.parts(parts.at(node)).devices()));
    }
  }
  if (request.has_fusion()) return;
  std::map<std::string_view, int> devices_by_label;
  for (const v1::Node& node : request.graph().nodes()) {
    if (node.colocation().empty()) continue;
    const int device = plan.parts(parts.at(node.name())).devices(0);
    EXPECT_EQ(devices_by_label.emplace(node.colocation(), device).first->second, device);
  }
  if (request.has_fit() || request.has_latency()) return;
  const v1::Throughput& goal = request.throughput();
  EXPECT_TRUE(goal.parts() == 0 || goal.parts() == plan.parts_size());
  std::map<int, int> tenants;
  for (const v1::Part& part : plan.parts()) {
    for (const int device : part.devices()) {
      EXPECT_LE(++tenants[device], std::max(1, goal.max_parts_per_device()));
    }
  }
}

void ExpectValidParts(const v1::PartitionRequest& request, const v1::PartitionResponse& plan) {
  PartIndices parts;
  for (int index = 0; index < plan.parts_size(); ++index) {
    const v1::Part& part = plan.parts(index);
    for (const std::string& node : part.nodes()) EXPECT_TRUE(parts.emplace(node, index).second);
    EXPECT_LE(part.memory().peak_bytes(), part.memory().capacity_bytes());
    EXPECT_EQ(part.devices().empty(), request.has_fusion());
    ExpectAvailable(part.devices(), request.inventory());
  }
  for (const v1::Node& node : request.graph().nodes()) ASSERT_TRUE(parts.contains(node.name()));
  for (const v1::Edge& edge : plan.edges()) EXPECT_LT(edge.from_part(), edge.to_part());
  EXPECT_LE(plan.lower_bound(), plan.objective());
  ExpectDataFlowsForward(request.graph(), parts);
  ExpectConstraintsKept(request, plan, parts);
}

void ExpectSameWithNodesReversed(v1::PartitionRequest request, const v1::PartitionResponse& plan,
                                 const Cancellation& cancellation) {
  if (!request.has_graph()) return;
  std::ranges::reverse(*request.mutable_graph()->mutable_nodes());
  for (v1::Graph& variant : *request.mutable_variants()) {
    std::ranges::reverse(*variant.mutable_nodes());
  }
  const auto other = Answer(Partition, request, cancellation);
  if (absl::IsCancelled(other.status())) return;
  ASSERT_EQ(other.status(), absl::OkStatus());
  EXPECT_EQ(other->provenance().fingerprint(), plan.provenance().fingerprint())
      << plan.DebugString() << "became\n"
      << other->DebugString();
}

void ExpectSameWhenSentBack(v1::PartitionRequest request, const v1::PartitionResponse& plan,
                            const Cancellation& cancellation) {
  *request.mutable_fixed_parts() = plan.parts();
  const auto scored = Answer(Partition, request, cancellation);
  if (absl::IsCancelled(scored.status())) return;
  ASSERT_EQ(scored.status(), absl::OkStatus()) << plan.DebugString();
  EXPECT_NEAR(scored->objective(), plan.objective(), kTolerance * plan.objective())
      << plan.DebugString() << "became\n"
      << scored->DebugString();
  EXPECT_EQ(scored->cut_bytes(), plan.cut_bytes());
}

// Requests whose every plan is a plan of `request` too.
std::vector<v1::PartitionRequest> Narrower(const v1::PartitionRequest& request, int used_device) {
  std::vector<v1::PartitionRequest> narrower;
  if (request.has_fusion()) return narrower;
  // The default number of micro-batches follows the devices.
  if (request.has_inference() || request.training().micro_batches() != 0) {
    narrower.emplace_back(request).mutable_inventory()->add_unavailable_devices(used_device);
  }
  if (request.has_fit() || request.has_latency()) return narrower;
  const v1::Throughput& goal = request.throughput();
  if (goal.replication() != v1::Throughput::NONE) {
    narrower.emplace_back(request).mutable_throughput()->set_replication(
        goal.replication() == v1::Throughput::PER_PART ? v1::Throughput::WHOLE_PIPELINE
                                                       : v1::Throughput::NONE);
  }
  if (goal.max_parts_per_device() > 1 && request.has_inference()) {
    narrower.emplace_back(request).mutable_throughput()->set_max_parts_per_device(1);
  }
  return narrower;
}

// The plan for a narrower request cannot beat a bound or disprove a refusal.
void ExpectUnbeaten(const absl::StatusOr<v1::PartitionResponse>& plan,
                    const v1::PartitionRequest& request, const Cancellation& cancellation) {
  const auto rival = Answer(Partition, request, cancellation);
  if (!rival.ok()) return;
  ASSERT_EQ(plan.status(), absl::OkStatus()) << rival->DebugString();
  if (request.has_fit()) {
    std::set<int> devices;
    for (const v1::Part& part : rival->parts()) devices.insert(part.devices(0));
    EXPECT_LE(plan->devices_lower_bound(), std::ssize(devices));
  } else {
    EXPECT_LE(plan->lower_bound(), rival->objective() * (1 + kTolerance))
        << plan->DebugString() << "is beaten by\n"
        << rival->DebugString();
  }
}

// The replay holds every element on every device, and knows one kind of host.
bool CanReplay(const v1::RedistributeRequest& request) {
  double devices = 0;
  for (const v1::Mesh* mesh : {&request.source_mesh(), &request.target_mesh()}) {
    double size = 1;
    for (const v1::Mesh::Axis& axis : mesh->axes()) size *= axis.size();
    devices = std::max(devices, size);
  }
  double elements = 0;
  for (const v1::Move& move : request.tensors()) {
    for (const auto* shape : {&move.shape(), &move.target_shape()}) {
      double size = 1;
      for (const int64_t length : *shape) size *= std::max(1.0, static_cast<double>(length));
      elements += size;
    }
  }
  const auto& hosts = request.inventory().hosts();
  const bool hosts_alike = hosts.empty() || (hosts.size() == 1 && hosts[0].devices_size() == 1 &&
                                             hosts[0].devices(0).has_count());
  return hosts_alike && devices <= 64 && devices * elements <= 4096;
}

void ExpectValidCandidates(const v1::AutoTuneRequest& request, const v1::AutoTuneResponse& tuned) {
  EXPECT_EQ(tuned.candidates().empty(), !request.has_job());
  EXPECT_TRUE(std::ranges::is_sorted(tuned.candidates(), {}, &v1::Candidate::step_seconds));
  for (const v1::Candidate& candidate : tuned.candidates()) {
    if (candidate.fits()) {
      EXPECT_LE(candidate.memory().peak_bytes(), candidate.memory().capacity_bytes());
    } else {
      EXPECT_TRUE(request.job().has_fixed() && tuned.candidates_size() == 1);
    }
    const v1::Parallelism& degrees = candidate.parallelism();
    EXPECT_EQ(candidate.mesh().devices_size(),
              degrees.data() * degrees.tensor() * degrees.pipeline() * degrees.context());
    v1::Parallelism kept = degrees;
    if (!request.job().fixed().layers_per_stage().empty()) kept.clear_layers_per_stage();
    kept.MergeFrom(request.job().fixed());
    EXPECT_EQ(kept.DebugString(), degrees.DebugString());
    const v1::Candidate::Times& times = candidate.times();
    EXPECT_NEAR(times.compute_seconds() + times.recompute_seconds() +
                    times.communication_seconds() + times.bubble_seconds() +
                    times.optimizer_seconds(),
                candidate.step_seconds(), kTolerance * candidate.step_seconds());
    ExpectAvailable(candidate.mesh().devices(), request.inventory());
  }
}

void ExpectSameWhenSentBack(v1::AutoTuneRequest request, const v1::Candidate& candidate,
                            const Cancellation& cancellation) {
  request.clear_input_pipeline();
  *request.mutable_job()->mutable_fixed() = candidate.parallelism();
  const auto scored = Answer(AutoTune, request, cancellation);
  if (absl::IsCancelled(scored.status())) return;
  ASSERT_EQ(scored.status(), absl::OkStatus()) << candidate.DebugString();
  EXPECT_EQ(scored->candidates(0).fits(), candidate.fits());
  EXPECT_NEAR(scored->candidates(0).step_seconds(), candidate.step_seconds(),
              kTolerance * candidate.step_seconds())
      << candidate.DebugString() << "became\n"
      << scored->DebugString();
}

void ExpectValidInputPlans(const v1::AutoTuneRequest& request, const v1::AutoTuneResponse& tuned) {
  ASSERT_EQ(tuned.input_plans_size(), request.inventory().hosts_size());
  for (int host = 0; host < tuned.input_plans_size(); ++host) {
    const v1::InputPlan& plan = tuned.input_plans(host);
    if (const int64_t memory = request.inventory().hosts(host).memory_bytes(); memory > 0) {
      EXPECT_LE(plan.memory_bytes(), memory);
    }
    for (int index = 0; index < plan.operators_size(); ++index) {
      const v1::Operator& asked = request.input_pipeline().operators(index);
      const v1::InputPlan::Allocation& given = plan.operators(index);
      EXPECT_GE(given.workers(), std::max(1, asked.min_workers()));
      EXPECT_TRUE(asked.max_workers() == 0 || given.workers() <= asked.max_workers());
      EXPECT_GE(given.prefetch(), 1);
    }
  }
}

// Gives a size to each dimension that the importer asks for, as a user would. A loop may ask for
// one in each of its iterations, so patience runs out.
absl::StatusOr<client::OnnxModel> Import(std::string_view bytes, client::OnnxOptions& options) {
  for (int tries_left = 8;; --tries_left) {
    absl::StatusOr<client::OnnxModel> model = client::ImportOnnx(bytes, options);
    ErrorDetails details = DetailsOf(model.status());
    if (details.reason != client::kUnboundDimension || tries_left == 0) return model;
    const size_t known = options.dimensions.size();
    const std::string example = details.metadata["example"] + ",";
    for (const std::string_view name : absl::StrSplit(example, "=N,", absl::SkipEmpty())) {
      options.dimensions.emplace(name, 2 + options.dimensions.size());
    }
    if (options.dimensions.size() == known) return model;
  }
}

}  // namespace

bool CheckPartition(std::string_view bytes, const Cancellation& cancellation) {
  v1::PartitionRequest request;
  const auto plan = SteadyAnswer(Partition, bytes, request, cancellation);
  if (plan.ok()) {
    ExpectValidParts(request, *plan);
    ExpectSameWhenSentBack(request, *plan, cancellation);
    ExpectSameWithNodesReversed(request, *plan, cancellation);
  }
  if (plan.ok() || absl::IsFailedPrecondition(plan.status())) {
    const int used_device = plan.ok() && !request.has_fusion() ? plan->parts(0).devices(0) : 0;
    for (const v1::PartitionRequest& narrower : Narrower(request, used_device)) {
      ExpectUnbeaten(plan, narrower, cancellation);
    }
  }
  return plan.ok();
}

bool CheckRedistribute(std::string_view bytes, const Cancellation& cancellation) {
  v1::RedistributeRequest request;
  auto plan = SteadyAnswer(Redistribute, bytes, request, cancellation);
  if (!plan.ok()) return false;
  EXPECT_LE(plan->cost().floor_bytes(), plan->cost().received_bytes());
  if (!request.for_devices().empty()) {
    const std::string fingerprint = plan->provenance().fingerprint();
    request.clear_for_devices();
    plan = Answer(Redistribute, request, cancellation);
    if (!plan.ok()) return true;  // The whole list may be too long.
    EXPECT_EQ(plan->provenance().fingerprint(), fingerprint);
  }
  if (CanReplay(request)) ExpectPlansWork(request, *plan);
  return true;
}

bool CheckAutoTune(std::string_view bytes, const Cancellation& cancellation) {
  v1::AutoTuneRequest request;
  const auto tuned = SteadyAnswer(AutoTune, bytes, request, cancellation);
  if (!tuned.ok()) return false;
  ExpectValidCandidates(request, *tuned);
  if (!tuned->candidates().empty()) {
    ExpectSameWhenSentBack(request, *tuned->candidates().rbegin(), cancellation);
  }
  if (request.has_input_pipeline()) ExpectValidInputPlans(request, *tuned);
  return true;
}

bool CheckOnnx(std::string_view bytes, const Cancellation& cancellation) {
  client::OnnxOptions options = {.float_dtype = bytes.size() % 2 == 0 ? "f32" : "bf16"};
  absl::StatusOr<client::OnnxModel> model = Import(bytes, options);
  if (!model.ok()) {
    ExpectClearRefusal(model.status());
    return false;
  }
  if (cancellation.cancelled()) return true;
  ExpectReadable(model->graph);
  EXPECT_TRUE(client::ImportOnnx(bytes, options).value().graph.SerializeAsString() ==
              model->graph.SerializeAsString());
  auto request = FromText<v1::PartitionRequest>(
      "inventory { hosts { devices { kind: 'l4' memory_bytes: 0x4000000000000000 } } }");
  *request.mutable_graph() = std::move(model->graph);
  const absl::Status status = Answer(Partition, request, cancellation).status();
  EXPECT_FALSE(absl::IsInvalidArgument(status)) << status;
  return true;
}

}  // namespace shardplan::fuzz
