// The fusion goal beside a model of MindSpore's kernel clustering.
#include <chrono>
#include <filesystem>
#include <set>
#include <string>
#include <utility>

#include "absl/flags/flag.h"
#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "benchmark/benchmark.h"
#include "client/cli/json.h"
#include "core/planner.h"
#include "tests/benchmarks/fusion_baseline.h"
#include "tests/benchmarks/registry.h"
#include "tests/testing/fusion_graphs.h"

ABSL_FLAG(std::string, fusion_graphs, "",
          "A folder of Graphs (*.graph.json) that list their nodes in a topological order.");

namespace shardplan {
namespace {

// `cut` is in MiB and `gap` in percent; `of_baseline` is the ratio of the bytes cut.
void BesideKernelCluster(benchmark::State& state, const v1::PartitionRequest& request,
                         bool with_baseline) {
  absl::StatusOr<v1::PartitionResponse> response;
  while (state.KeepRunning()) response = Partition(request);
  if (!response.ok()) return state.SkipWithError(response.status().ToString());
  const double bytes = response->objective();
  state.counters["cut"] = bytes / (1 << 20);
  state.counters["gap"] = bytes > 0 ? 100 * (bytes / response->lower_bound() - 1) : 0;
  if (!with_baseline) return;
  const auto start = std::chrono::steady_clock::now();
  KernelClusterBaseline baseline(request);
  state.counters["baseline_s"] =
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  const double baseline_bytes = baseline.CutBytes();
  state.counters["of_baseline"] = bytes == baseline_bytes ? 1 : bytes / baseline_bytes;
}

template <typename Make>
void RegisterGenerated(std::string_view name, const Make& make, int max_nodes = 0) {
  for (const int nodes : {10'000, 100'000, 1'000'000}) {
    benchmark::RegisterBenchmark(absl::StrCat("Fusion/", name, "/nodes:", nodes),
                                 [=](benchmark::State& state) {
                                   // The baseline is quadratic, and has no limit on size.
                                   BesideKernelCluster(state, FusionRequest(make(nodes), max_nodes),
                                                       nodes <= 10'000 && max_nodes == 0);
                                 });
  }
}

const AfterFlags kFusionBenchmarks([] {
  for (const auto& [name, shape] :
       {std::pair("chain", Shape::kChain), std::pair("alternating", Shape::kAlternating),
        std::pair("fan", Shape::kFan), std::pair("nested_skips", Shape::kNestedSkips)}) {
    RegisterGenerated(name, [shape](int nodes) { return ShapedOperators(shape, nodes); });
  }
  RegisterGenerated("random", [](int nodes) { return RandomOperators(nodes, 8, 4, 1); });
  RegisterGenerated("random_far", [](int nodes) { return RandomOperators(nodes, nodes, 4, 1); });
  RegisterGenerated(
      "random,max_nodes:8", [](int nodes) { return RandomOperators(nodes, 8, 4, 1); }, 8);

  const std::string folder = absl::GetFlag(FLAGS_fusion_graphs);
  if (folder.empty()) return;
  std::set<std::filesystem::path> paths;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) paths.insert(entry.path());
  for (const std::filesystem::path& path : paths) {
    if (!path.string().ends_with(".graph.json")) continue;
    benchmark::RegisterBenchmark("Fusion/model/" + path.stem().stem().string(),
                                 [path](benchmark::State& state) {
                                   v1::Graph graph;
                                   CHECK_OK(cli::ReadJson(path, graph));
                                   BesideKernelCluster(state, FusionRequest(std::move(graph)),
                                                       true);
                                 })
        ->Iterations(5);
  }
});

}  // namespace
}  // namespace shardplan
