// The fit and latency goals beside Glow's and MindSpore Lite's rules, under one evaluator. Each
// `speed_up` and `bytes_ratio` compares modelled plans; the time is that of our library call.
#include <algorithm>
#include <filesystem>
#include <map>
#include <set>
#include <string>

#include "absl/flags/flag.h"
#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "benchmark/benchmark.h"
#include "client/cli/json.h"
#include "core/base/limits.h"
#include "core/model/graph.h"
#include "core/planner.h"
#include "tests/benchmarks/glow_baseline.h"
#include "tests/benchmarks/lite_baseline.h"
#include "tests/benchmarks/registry.h"
#include "tests/testing/text_proto.h"

ABSL_FLAG(std::string, operator_graphs, "", "A folder of graphs (*.graph.json) to split.");

namespace shardplan {
namespace {

constexpr int64_t kBoundless = int64_t{1} << 60;

v1::PartitionRequest RequestFor(const std::filesystem::path& path, std::string_view rest) {
  auto request = FromText<v1::PartitionRequest>(std::string(rest));
  CHECK_OK(cli::ReadJson(path, *request.mutable_graph()));
  return request;
}

double DeviceCount(const v1::PartitionResponse& plan) {
  std::set<int> devices;
  for (const v1::Part& part : plan.parts()) devices.insert(part.devices(0));
  return static_cast<double>(devices.size());
}

// So much that `shares` devices hold the weights with a fifth to spare, and any one node.
double CapacityFor(const v1::Graph& proto, int shares) {
  const Graph graph = *ReadGraph(proto);
  double weights = 0;
  for (const Tensor& tensor : graph.tensors) weights += tensor.is_weight() ? tensor.bytes : 0;
  double capacity = 1.2 * weights / shares;
  for (const NodeId node : graph.nodes.ids()) {
    double bytes = 0;
    for (const auto tensors : {graph.inputs[node], graph.outputs[node]}) {
      for (const TensorId tensor : tensors) bytes += graph.tensors[tensor].bytes;
    }
    capacity = std::max(capacity, bytes);
  }
  return capacity;
}

// Glow counts no tensor inside a part, so its plans may overflow. Ours gets the memory that Glow's
// really takes, if that is more than Glow was given.
void BesideGlow(benchmark::State& state, const std::filesystem::path& path, int shares) {
  v1::PartitionRequest request =
      RequestFor(path, "inference {} fit {} inventory { hosts { devices { count: 512 } } }");
  v1::Device& device = *request.mutable_inventory()->mutable_hosts(0)->mutable_devices(0);
  const double capacity = CapacityFor(request.graph(), shares);
  device.set_memory_bytes(kBoundless);
  *request.mutable_fixed_parts() = GlowParts(request.graph(), capacity).value();
  const absl::StatusOr<v1::PartitionResponse> glow = Partition(request);
  if (!glow.ok()) return state.SkipWithError(glow.status().ToString());
  auto peak = static_cast<int64_t>(capacity);
  for (const v1::Part& part : glow->parts()) peak = std::max(peak, part.memory().peak_bytes());

  request.clear_fixed_parts();
  device.set_memory_bytes(peak);
  absl::StatusOr<v1::PartitionResponse> plan;
  while (state.KeepRunning()) plan = Partition(request);
  if (!plan.ok()) return state.SkipWithError(plan.status().ToString());
  state.counters["glow_fill"] = static_cast<double>(peak) / capacity;
  state.counters["glow_devices"] = DeviceCount(*glow);
  state.counters["devices"] = DeviceCount(*plan);
  state.counters["devices_bound"] = plan->devices_lower_bound();
  state.counters["bytes_ratio"] = (1 + plan->objective()) / (1 + glow->objective());
  state.counters["bound_share"] = (1 + plan->lower_bound()) / (1 + plan->objective());
}

// Lite has two sides; it gets the best pair of the four devices, and the main graph on either.
void BesideLite(benchmark::State& state, const std::filesystem::path& path) {
  v1::PartitionRequest request = RequestFor(path, "inference {} latency {} inventory { hosts {} }");
  for (const char* kind : {"h200-sxm", "h100-sxm", "a100-sxm-80gb", "a100-sxm-40gb"}) {
    v1::Device& device = *request.mutable_inventory()->mutable_hosts(0)->add_devices();
    device.set_kind(kind);
    device.set_memory_bytes(kBoundless);
  }
  absl::StatusOr<v1::PartitionResponse> plan;
  while (state.KeepRunning()) plan = Partition(request);
  if (!plan.ok()) return state.SkipWithError(plan.status().ToString());

  const auto parts = LiteParts(request.graph());
  double lite = kInfinity;
  for (int choice = 0; choice < (parts.size() == 1 ? 1 : 32); ++choice) {
    const int major = choice % 4;
    const int minor = choice / 4 % 4;
    if (major == minor && parts.size() > 1) continue;
    *request.mutable_fixed_parts() = parts;
    for (v1::Part& part : *request.mutable_fixed_parts()) {
      const bool is_minor = part.devices(0) == 2 || (part.devices(0) == 0 && choice >= 16);
      part.set_devices(0, is_minor ? minor : major);
    }
    const absl::StatusOr<v1::PartitionResponse> scored = Partition(request);
    if (!scored.ok()) return state.SkipWithError(scored.status().ToString());
    lite = std::min(lite, scored->objective());
  }
  state.counters["lite_parts"] = parts.size();
  state.counters["parts"] = plan->parts_size();
  state.counters["speed_up"] = lite / plan->objective();
  state.counters["most_possible"] = lite / plan->lower_bound();
}

const AfterFlags kHeuristicBenchmarks([] {
  const std::string folder = absl::GetFlag(FLAGS_operator_graphs);
  if (folder.empty()) return;
  std::map<std::string, std::filesystem::path> paths;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    if (entry.path().string().ends_with(".graph.json"))
      paths[entry.path().stem().stem()] = entry.path();
  }
  for (const auto& [name, path] : paths) {
    for (const int shares : {3, 8}) {
      benchmark::RegisterBenchmark(absl::StrCat("Glow/", name, "/shares:", shares), BesideGlow,
                                   path, shares)
          ->Iterations(1);
    }
    benchmark::RegisterBenchmark("Lite/" + name, BesideLite, path)->Iterations(1);
  }
});

}  // namespace
}  // namespace shardplan
