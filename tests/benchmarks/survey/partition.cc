// Each goal of Partition, on generated graphs and on transformers.
#include <string>

#include "absl/strings/str_cat.h"
#include "tests/benchmarks/registry.h"
#include "tests/benchmarks/survey/interfaces.h"
#include "tests/benchmarks/survey/models.h"
#include "tests/testing/fusion_graphs.h"
#include "tests/testing/graphs.h"
#include "tests/testing/text_proto.h"

namespace shardplan {
namespace {

struct SurveyedGoal {
  const char* name;
  const char* fields;
  const char* workload = "";  // For transformers.
};

// The weights fill `full_devices` of the sixteen.
v1::PartitionRequest WeightedBranches(int nodes, int branches, double full_devices) {
  constexpr int64_t kNodeBytes = 1 << 24;
  v1::Graph graph = BranchyGraph(nodes, branches, 2027);
  for (v1::Node& node : *graph.mutable_nodes()) {
    AddWeight(graph, node, node.name() + ".w", kNodeBytes);
  }
  const auto capacity = static_cast<int64_t>(1.0 * kNodeBytes * graph.nodes_size() / full_devices);
  return InferenceRequest(graph, OneHost(16, capacity, 1e11));
}

void SurveyGraphs(const SurveyedGoal& goal) {
  const auto add = [&](std::string_view name, int nodes, int branches, double full_devices) {
    Survey(absl::StrCat(goal.name, "/", name), [=] {
      v1::PartitionRequest request = WeightedBranches(nodes, branches, full_devices);
      request.MergeFrom(FromText<v1::PartitionRequest>(goal.fields));
      return request;
    });
  };
  add("300_nodes", 300, 3, 5.5);
  add("10k_nodes", 10'000, 3, 5.5);
  add("10k_nodes_wide", 10'000, 700, 5.5);
  add("10k_nodes_tight", 10'000, 6, 15.6);
  add("100k_nodes", 100'000, 3, 5.5);
}

void SurveyTransformers(const SurveyedGoal& goal) {
  const auto add = [&](std::string_view name, const char* model, const std::string& hosts) {
    Survey(absl::StrCat(goal.name, "/", name), [=] {
      return FromText<v1::PartitionRequest>(absl::StrCat("transformer {", model, "} inventory {",
                                                         hosts, "}", goal.fields, goal.workload));
    });
  };
  add("gemma_2B_on_8", kGemma2B, Hosts(1));
  add("qwen_32B_on_72", kQwen32B, Hosts(9));
  add("qwen_32B_on_96_of_4_kinds", kQwen32B, FourKinds(3));
  add("gpt_175B_on_6000", kGpt175B, Hosts(750, "h200-sxm"));
}

const AfterFlags kPartitionSurvey([] {
  for (const SurveyedGoal& goal : {SurveyedGoal{"pipeline", "throughput {}"},
                                   {"interleaved", "throughput { max_parts_per_device: 4 }"},
                                   {"per_part", "throughput { replication: PER_PART }"},
                                   {"fit", "fit {}"},
                                   {"latency", "latency {}", "inference {}"}}) {
    SurveyGraphs(goal);
    SurveyTransformers(goal);
  }
  SurveyTransformers(
      {"zero_bubble", "training { schedule: ZERO_BUBBLE } transformer { sequence_length: 1024 }"});
  Survey("pipeline/1M_nodes", [] {
    return InferenceRequest(BranchyGraph(1'000'000, 4, 7), OneHost(64, int64_t{1} << 50, 1e11));
  });
  for (const int nodes : {300, 10'000, 100'000}) {
    Survey(absl::StrCat("fusion/", nodes, "_nodes"),
           [=] { return FusionRequest(RandomOperators(nodes, 12, 5, 2027)); });
  }
});

}  // namespace
}  // namespace shardplan
