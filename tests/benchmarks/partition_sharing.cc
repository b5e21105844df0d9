// The goals that give a device several parts, on generated graphs and on transformers.
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "tests/benchmarks/partition_runs.h"
#include "tests/benchmarks/registry.h"
#include "tests/testing/graphs.h"
#include "tests/testing/text_proto.h"

namespace shardplan {
namespace {

// The model takes six devices and a half.
void RegisterBranchy(const std::string& name, const std::string& goal, int nodes) {
  RegisterPartition(
      absl::StrCat(name, ",nodes:", nodes),
      [=] {
        constexpr int64_t kNodeBytes = 1 << 24;
        v1::Graph graph = BranchyGraph(nodes, 4, 7);
        for (v1::Node& node : *graph.mutable_nodes())
          AddWeight(graph, node, node.name() + ".w", kNodeBytes);
        const int64_t capacity = kNodeBytes * graph.nodes_size() * 2 / 13;
        v1::PartitionRequest request = InferenceRequest(graph, OneHost(16, capacity, 1e11));
        request.MergeFrom(FromText<v1::PartitionRequest>(goal));
        return request;
      },
      /*with_cli=*/nodes <= 10'000);
}

void RegisterTransformer(const std::string& name, const std::string& goal, int hosts) {
  const std::string text = absl::Substitute(
      "transformer { layers: 80 hidden_size: 8192 ffn_size: 28672 heads: 64 kv_heads: 8 "
      "vocab_size: 128256 sequence_length: 4096 } inventory { hosts { count: $0 devices { kind: "
      "'h100-sxm' count: 8 } network { bytes_per_second: 2e11 latency_seconds: 5e-6 } } } $1",
      hosts, goal);
  RegisterPartition(absl::StrCat(name, ",70B,devices:", 8 * hosts),
                    [=] { return FromText<v1::PartitionRequest>(text); });
}

const AfterFlags kRegistration([] {
  for (const int nodes : {100, 1000, 10'000, 100'000}) {
    RegisterBranchy("fit", "fit {}", nodes);
    RegisterBranchy("latency", "latency {}", nodes);
    RegisterBranchy("interleaved", "throughput { max_parts_per_device: 4 }", nodes);
  }
  for (const int hosts : {32, 2048}) {
    RegisterTransformer("fit", "fit { saturate: true }", hosts);
    RegisterTransformer("latency", "inference {} latency {}", hosts);
    RegisterTransformer("interleaved", "throughput { max_parts_per_device: 4 }", hosts);
  }
});

}  // namespace
}  // namespace shardplan
