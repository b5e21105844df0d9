// AutoTune's searches for parallelism and for workers.
#include <string>

#include "absl/strings/str_cat.h"
#include "tests/benchmarks/registry.h"
#include "tests/benchmarks/survey/interfaces.h"
#include "tests/benchmarks/survey/models.h"
#include "tests/testing/graphs.h"
#include "tests/testing/random.h"

namespace shardplan {
namespace {

void SurveyJob(std::string_view name, const char* model, const std::string& hosts, int batch,
               const char* more = "") {
  Survey(absl::StrCat("parallelism/", name), [=] { return JobRequest(model, hosts, batch, more); });
}

v1::AutoTuneRequest GraphJob(int nodes) {
  auto request = FromText<v1::AutoTuneRequest>("job { global_batch_size: 96 }");
  *request.mutable_inventory() = OneHost(24, int64_t{8} * nodes << 22, 1e11);
  v1::Graph& graph = *request.mutable_job()->mutable_graph() = BranchyGraph(nodes, 3, 2027);
  for (v1::Node& node : *graph.mutable_nodes()) AddWeight(graph, node, node.name() + ".w", 1 << 22);
  return request;
}

v1::AutoTuneRequest InputChain(int operators, int cores) {
  auto request = FromText<v1::AutoTuneRequest>(
      absl::StrCat("inventory { hosts { cpu_cores: ", cores, " memory_bytes: 500000000000 } }",
                   "input_pipeline { copies_per_host: 1 }"));
  Random random(2027);
  for (int index = 0; index < operators; ++index) {
    v1::Operator& step = *request.mutable_input_pipeline()->add_operators();
    step.set_name(absl::StrCat("step", index));
    step.set_kind(index == 0 ? v1::Operator::SOURCE : v1::Operator::MAP);
    step.set_cpu_seconds(1e-5 * random.Between(1, 1000));
    step.set_wait_seconds(random.OneIn(4) ? 0.01 : 0);
    step.set_worker_bytes(random.Between(1, 100) << 20);
  }
  return request;
}

const AfterFlags kAutoTuneSurvey([] {
  SurveyJob("gemma_2B_on_8", kGemma2B, Hosts(1), 256);
  SurveyJob("qwen_32B_on_72", kQwen32B, Hosts(9), 1080);
  SurveyJob("qwen_32B_on_96_of_4_kinds", kQwen32B, FourKinds(3), 1536);
  SurveyJob("mixtral_141B_on_512", kMixtral141B, Hosts(64), 2048, "trainer: 'megatron'");
  SurveyJob("qwen_235B_on_1024", kQwen235B, Hosts(128), 4096);
  SurveyJob("gpt_175B_on_6000", kGpt175B, Hosts(750, "h200-sxm"), 6000);
  SurveyJob("llama_405B_on_16384", kLlama405B, Hosts(2048), 2048);
  SurveyJob("llama_405B_on_131072", kLlama405B, Hosts(16384), 16384);
  for (const int nodes : {300, 3000, 30'000}) {
    Survey(absl::StrCat("parallelism/", nodes, "_nodes_on_24"), [=] { return GraphJob(nodes); });
  }
  Survey("workers/5_operators", [] { return InputChain(5, 48); });
  Survey("workers/200_operators", [] { return InputChain(200, 768); });
});

}  // namespace
}  // namespace shardplan
