// The ONNX importer, on models of your own.
#include <filesystem>
#include <string>
#include <vector>

#include "absl/flags/flag.h"
#include "absl/strings/str_split.h"
#include "benchmark/benchmark.h"
#include "client/cli/files.h"
#include "client/onnx/importer.h"
#include "core/base/errors.h"
#include "tests/benchmarks/registry.h"

ABSL_FLAG(std::vector<std::string>, onnx_models, {}, "Paths of ONNX models, gzipped or not.");
ABSL_FLAG(int, onnx_dimension, 64, "The size of every dynamic dimension of their inputs.");

namespace shardplan {
namespace {

void Import(benchmark::State& state, const std::string& path) {
  const std::string bytes = cli::ReadFile(path).value();
  client::OnnxOptions options;
  ErrorDetails unbound = DetailsOf(client::ImportOnnx(bytes).status());
  for (const std::string_view item :
       absl::StrSplit(unbound.metadata["example"], ',', absl::SkipEmpty())) {
    options.dimensions.emplace(item.substr(0, item.rfind('=')),
                               absl::GetFlag(FLAGS_onnx_dimension));
  }
  while (state.KeepRunning()) {
    state.counters["nodes"] = client::ImportOnnx(bytes, options).value().graph.nodes_size();
  }
  state.SetBytesProcessed(state.iterations() * std::ssize(bytes));
}

const AfterFlags kOnnxBenchmarks([] {
  for (const std::string& path : absl::GetFlag(FLAGS_onnx_models)) {
    benchmark::RegisterBenchmark("OnnxImport/" + std::filesystem::path(path).filename().string(),
                                 Import, path);
  }
});

}  // namespace
}  // namespace shardplan
