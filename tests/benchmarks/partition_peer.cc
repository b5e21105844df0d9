// The throughput goal beside the exact solver of Tarnawski et al., "Efficient Algorithms for Device
// Placement of DNN Graph Operators" (NeurIPS 2020), on that paper's workload files.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>
#include <string>

#include "absl/flags/flag.h"
#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "benchmark/benchmark.h"
#include "client/cli/json.h"
#include "client/planner_client.h"
#include "google/protobuf/struct.pb.h"
#include "tests/benchmarks/placement_files.h"
#include "tests/benchmarks/registry.h"
#include "tests/processes/process.h"
#include "tests/processes/server_process.h"

ABSL_FLAG(std::string, placement_files, "", "A folder of the paper's workload files (*.json).");
ABSL_FLAG(std::string, placement_solver, "", "The paper's throughput solver, compiled.");

namespace shardplan {
namespace {

double SecondsSince(std::chrono::steady_clock::time_point start) {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

// The benchmark's own time is that of a gRPC call; the solver runs once after it.
void BesideSolver(benchmark::State& state, const std::filesystem::path& path) {
  google::protobuf::Struct workload;
  CHECK_OK(cli::ReadJson(path, workload));
  const v1::PartitionRequest request = FromPlacementFile(workload);
  const ServerProcess server;
  const client::PlannerClient planner(server.address());
  absl::StatusOr<v1::PartitionResponse> response = planner.Partition(request, absl::Minutes(1));
  auto start = std::chrono::steady_clock::now();
  while (state.KeepRunning()) response = planner.Partition(request, absl::Minutes(1));
  const double own_seconds = SecondsSince(start) / static_cast<double>(state.iterations());
  if (!response.ok()) return state.SkipWithError(response.status().ToString());
  state.counters["load_ms"] = 1e3 * response->objective();
  state.counters["gap"] = 100 * (response->objective() / response->lower_bound() - 1);
  if (absl::GetFlag(FLAGS_placement_solver).empty()) return;

  std::stringstream text;
  text << std::ifstream(path).rdbuf();
  start = std::chrono::steady_clock::now();
  const Outcome outcome = Process({absl::GetFlag(FLAGS_placement_solver)}, text.str()).Wait();
  state.counters["solver_s"] = SecondsSince(start);
  state.counters["speed_up"] = state.counters["solver_s"] / own_seconds;
  // It prints its split even where its own last check then fails.
  if (google::protobuf::Struct split; cli::ParseJson(outcome.out, split).ok()) {
    state.counters["solver_load_ms"] = split.fields().at("maxLoad").number_value();
  }
}

const AfterFlags kPlacementBenchmarks([] {
  const std::string folder = absl::GetFlag(FLAGS_placement_files);
  if (folder.empty()) return;
  std::map<std::string, std::filesystem::path> paths;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    if (entry.path().extension() == ".json") paths[entry.path().stem()] = entry.path();
  }
  for (const auto& [name, path] : paths) {
    benchmark::RegisterBenchmark("Published/" + name, BesideSolver, path)
        ->Iterations(10)
        ->UseRealTime();
  }
});

}  // namespace
}  // namespace shardplan
