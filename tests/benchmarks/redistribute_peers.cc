// Single tensors by collectives: planning time, and bytes against other planners'.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <fstream>
#include <map>
#include <string>
#include <vector>

#include "absl/flags/flag.h"
#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "benchmark/benchmark.h"
#include "client/cli/json.h"
#include "client/planner_client.h"
#include "core/planner.h"
#include "google/protobuf/struct.pb.h"
#include "tests/benchmarks/json_fields.h"
#include "tests/benchmarks/registry.h"
#include "tests/processes/server_process.h"
#include "tests/testing/moves.h"

ABSL_FLAG(std::string, redistribute_cases, "",
          "Cases with other planners' results, one JSON object a line; see docs/benchmarks.md.");

namespace shardplan {
namespace {

using google::protobuf::Value;

struct Case {
  v1::RedistributeRequest request;
  std::map<std::string, double> peer_bytes;
};

const auto& Items(const Value& list) { return list.list_value().values(); }

v1::Layout ReadLayout(const Value& given) {
  v1::Layout layout;
  for (const Value& axes : Items(At(given, "dims"))) {
    v1::Layout::Dim& dim = *layout.add_dims();
    for (const Value& axis : Items(axes)) dim.add_axes(axis.string_value());
  }
  for (const Value& axis : Items(At(given, "partial"))) layout.add_partial(axis.string_value());
  return layout;
}

Case ReadCase(const Value& line) {
  std::vector<int64_t> shape;
  for (const Value& length : Items(At(line, "shape"))) shape.push_back(length.number_value());
  AxisSizes mesh;
  int devices = 1;
  for (const Value& axis : Items(At(line, "mesh"))) {
    devices *=
        mesh.emplace_back(At(axis, "name").string_value(), At(axis, "size").number_value()).second;
  }
  Case result = {MoveOne(shape, mesh, {}, {}), {}};
  result.request.set_method(v1::RedistributeRequest::COLLECTIVES);
  *result.request.mutable_inventory() = UniformNetwork(devices);
  *result.request.mutable_tensors(0)->mutable_source() = ReadLayout(At(line, "source"));
  *result.request.mutable_tensors(0)->mutable_target() = ReadLayout(At(line, "target"));
  for (const auto& [name, peer] : At(line, "peers").struct_value().fields()) {
    if (At(peer, "status").string_value() != "ok") continue;
    result.peer_bytes[name] = At(peer, "bytes").number_value();
  }
  return result;
}

std::vector<Case> ReadEvenCases() {
  std::ifstream file(absl::GetFlag(FLAGS_redistribute_cases));
  std::vector<Case> cases;
  for (std::string text; std::getline(file, text);) {
    Value line;
    CHECK_OK(cli::ParseJson(text, line));
    if (At(line, "family").string_value() != "uneven") cases.push_back(ReadCase(line));
  }
  CHECK(!cases.empty()) << "--redistribute_cases has no case";
  return cases;
}

std::vector<Case> MindSporesOwnCases() {
  std::vector<Case> cases;
  for (const v1::RedistributeRequest& request : MindSporeCases()) {
    cases.push_back({request, {{"mindspore", kMindSporeBytes[cases.size()]}}});
  }
  return cases;
}

// An iteration plans each case once, so that no call finds its own data in the cache. Reports the
// percentiles of the cases' median times, and the geometric mean of bytes over each peer's.
template <typename Call>
void BesidePeers(benchmark::State& state, const std::vector<Case>& cases, const Call& call) {
  std::vector<std::vector<double>> times(cases.size());
  std::vector<double> bytes(cases.size());
  while (state.KeepRunning()) {
    for (size_t i = 0; i < cases.size(); ++i) {
      const auto start = std::chrono::steady_clock::now();
      bytes[i] = static_cast<double>(call(cases[i].request).value().cost().received_bytes());
      const std::chrono::duration<double, std::micro> time =
          std::chrono::steady_clock::now() - start;
      times[i].push_back(time.count());
    }
  }
  const auto percentile = [](std::vector<double> values, size_t percent) {
    std::ranges::sort(values);
    return values[values.size() * percent / 100];
  };
  std::vector<double> medians;
  std::map<std::string, std::pair<double, int>> logs;
  for (size_t i = 0; i < cases.size(); ++i) {
    medians.push_back(percentile(times[i], 50));
    for (const auto& [peer, theirs] : cases[i].peer_bytes) {
      if (bytes[i] == 0 || theirs == 0) continue;
      logs[peer].first += std::log(bytes[i] / theirs);
      ++logs[peer].second;
    }
  }
  state.counters["p50_us"] = percentile(medians, 50);
  state.counters["p99_us"] = percentile(medians, 99);
  for (const auto& [peer, sum] : logs) {
    state.counters["bytes/" + peer] = std::exp(sum.first / sum.second);
  }
}

void Register(const std::string& name, std::vector<Case> (*read)()) {
  benchmark::RegisterBenchmark(name + "/library", [=](benchmark::State& state) {
    BesidePeers(state, read(), [](const auto& request) { return Redistribute(request); });
  })->Iterations(9);
  benchmark::RegisterBenchmark(name + "/grpc", [=](benchmark::State& state) {
    const ServerProcess server;
    const client::PlannerClient planner(server.address());
    BesidePeers(state, read(), [&](const auto& request) {
      return planner.Redistribute(request, absl::Minutes(1));
    });
  })->Iterations(9);
}

const AfterFlags kCollectiveBenchmarks([] {
  Register("Redistribute/mindspore_cases", MindSporesOwnCases);
  if (!absl::GetFlag(FLAGS_redistribute_cases).empty()) {
    Register("Redistribute/cases", ReadEvenCases);
  }
});

}  // namespace
}  // namespace shardplan
