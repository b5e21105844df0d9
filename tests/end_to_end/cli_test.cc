// The shardplan program, on its own and against a server.
#include <csignal>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "client/cli/files.h"
#include "client/cli/json.h"
#include "core/base/version.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "shardplan/v1/partition.pb.h"
#include "tests/end_to_end/requests.h"
#include "tests/processes/process.h"
#include "tests/processes/scratch_folder.h"
#include "tests/processes/server_process.h"
#include "tests/testing/onnx/models.h"

namespace shardplan {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

constexpr char kLlama[] = SHARDPLAN_EXAMPLES "/llama3-8b.json";

Outcome Cli(std::vector<std::string> words, std::string_view input = "") {
  words.insert(words.begin(), SHARDPLAN_CLI);
  return Process(std::move(words), input).Wait();
}

// Runs a command here and on a server, and expects the same of both.
Outcome CliBothWays(std::vector<std::string> words, std::string_view input = "") {
  const ServerProcess server;
  Outcome local = Cli(words, input);
  words.insert(words.end(), {"--server", server.address()});
  const Outcome remote = Cli(words, input);
  EXPECT_EQ(remote.exit_code, local.exit_code);
  EXPECT_EQ(remote.out, local.out);
  EXPECT_EQ(remote.err, local.err);
  return local;
}

TEST(CliTest, AutoTunePrintsCandidatesAndLaunchArguments) {
  const Outcome outcome = CliBothWays({"autotune", SHARDPLAN_EXAMPLES "/autotune-llama3-70b.json"});
  EXPECT_EQ(outcome.exit_code, 0) << outcome.err;
  EXPECT_THAT(outcome.out,
              AllOf(HasSubstr("on 256 devices"), HasSubstr("--global-batch-size 512")));
}

TEST(CliTest, AutoTunePrintsDataLoaderSettings) {
  EXPECT_THAT(CliBothWays({"autotune", SHARDPLAN_EXAMPLES "/autotune-dataloader.json"}).out,
              AllOf(HasSubstr("num_workers=10"), HasSubstr("meets the target")));
}

void ExpectFailure(const Outcome& outcome, int exit_code, const std::string& word) {
  EXPECT_EQ(outcome.exit_code, exit_code) << outcome.err;
  EXPECT_EQ(outcome.out, "");
  EXPECT_THAT(outcome.err, HasSubstr(word));
}

TEST(CliTest, PrintsTheExampleAsATable) {
  const Outcome outcome = CliBothWays({"partition", kLlama});
  EXPECT_EQ(outcome.exit_code, 0);
  EXPECT_EQ(outcome.err, "");
  EXPECT_THAT(outcome.out, AllOf(HasSubstr("model.embed_tokens"), HasSubstr("lm_head"),
                                 HasSubstr("Lower bound")));
}

TEST(CliTest, PlansTheExampleGraph) {
  EXPECT_THAT(CliBothWays({"partition", SHARDPLAN_EXAMPLES "/graph.json"}).out,
              HasSubstr("proven optimal"));
}

TEST(CliTest, ReadsStandardInputAndPrintsJson) {
  v1::PartitionResponse plan;
  ASSERT_EQ(cli::ParseJson(CliBothWays({"partition", "--json", "-"}, kTwoLayers).out, plan),
            absl::OkStatus());
  EXPECT_FALSE(plan.parts().empty());
  EXPECT_GT(plan.objective(), 0);
}

TEST(CliTest, PlansAnOnnxModel) {
  const ScratchFolder scratch;
  const std::string model = scratch.Write("model.onnx", OnnxFromText(R"(
    mlp (float[batch, 4096] x) => (float[batch, 4096] y)
    <float[4096, 4096] "up.weight" = ["location": "absent"],
     float[4096, 4096] "down.weight" = ["location": "absent"]> {
      a = MatMul(x, "up.weight")
      b = MatMul(a, "down.weight")
      y = custom.Mystery(b)
    })"));
  ExpectFailure(Cli({"partition", model, "--devices=2xl4"}), 3, "add --dim 'batch=N'");
  const Outcome outcome =
      CliBothWays({"partition", model, "--devices=2xl4", "--dim=batch=512", "--parts=2"});
  EXPECT_THAT(outcome.out, AllOf(HasSubstr(" up "), HasSubstr("custom.Mystery")));

  const Outcome request = Cli(
      {"partition", model, "--devices=2xl4", "--dim=batch=512", "--parts=2", "--print-request"});
  EXPECT_THAT(request.err, HasSubstr("custom.Mystery"));
  EXPECT_THAT(Cli({"partition", "-"}, request.out).out,
              HasSubstr(outcome.out.substr(outcome.out.find("Fingerprint"))));
  ExpectFailure(Cli({"partition", scratch.Write("empty.onnx", ""), "--devices=l4"}), 3,
                "empty.onnx: model: is not in the ONNX format");
}

TEST(CliTest, PlansAConfigFromStandardInput) {
  const std::string config = R"({"model_type": "gpt2", "n_embd": 768, "n_head": 12, "n_layer": 12,
                                 "n_positions": 1024, "vocab_size": 50257})";
  EXPECT_THAT(
      CliBothWays({"partition", "-", "--sequence-length=1024", "--devices=16xh100-sxm,8xl4"},
                  config)
          .out,
      AllOf(HasSubstr("lm_head"), HasSubstr("--network")));
  EXPECT_THAT(
      Cli({"autotune", "-", "--sequence-length=1024", "--devices=8xh100", "--global-batch-size=64"},
          config)
          .out,
      HasSubstr("on 8 devices"));
}

TEST(CliTest, ABinaryRequestGivesThePlanOfItsJson) {
  const ScratchFolder scratch;
  const auto compare = [&](const char* command, auto request, const std::string& json) {
    ASSERT_EQ(cli::ReadJson(json, request), absl::OkStatus());
    const std::string binary = scratch.Write("request.binpb", request.SerializeAsString());
    const Outcome outcome = Cli({command, binary, "--json"});
    EXPECT_EQ(outcome.exit_code, 0) << outcome.err;
    EXPECT_EQ(outcome.out, Cli({command, json, "--json"}).out);
  };
  compare("autotune", v1::AutoTuneRequest(), SHARDPLAN_EXAMPLES "/autotune-dataloader.json");
  compare("partition", v1::PartitionRequest(), SHARDPLAN_EXAMPLES "/graph.json");
  EXPECT_THAT(Cli({"autotune", scratch.Path("request.binpb")}).err,
              HasSubstr("is not an encoded shardplan.v1.AutoTuneRequest"));
  compare("redistribute", v1::RedistributeRequest(),
          SHARDPLAN_EXAMPLES "/redistribute-serving.json");
}

TEST(CliTest, PlansAndDrawsEveryGoalAndSchedule) {
  const ScratchFolder scratch;
  const std::vector<std::pair<std::vector<std::string>, std::string>> cases = {
      {{"--goal=fit", "--saturate"}, "2 replicas of 1, proven fewest"},
      {{"--goal=latency"}, "Latency"},
      {{"--goal=fusion"}, "Bytes between parts"},
      {{"--inference"}, "Time per micro-batch"},
      {{"--parts=4", "--max-parts-per-device=2"}, "Interleaved 1F1B"},
      {{"--parts=2", "--schedule=zero-bubble"}, "Zero-bubble"},
      {{"--parts=2", "--replication=per-part", "--devices=3xh100"}, "replicas differ by part"}};
  for (auto [words, said] : cases) {
    const char* request = words[0] == "--goal=fusion" ? SHARDPLAN_EXAMPLES "/graph.json" : "-";
    words.insert(words.begin(), {"partition", request, "--report", scratch.Path("plan.html")});
    const Outcome outcome = Cli(words, kTwoLayers);
    EXPECT_THAT(absl::AsciiStrToLower(outcome.out), HasSubstr(absl::AsciiStrToLower(said)))
        << outcome.err;
    EXPECT_THAT(cli::ReadFile(scratch.Path("plan.html")).value(), HasSubstr(said));
  }
}

TEST(CliTest, WritesAReportAndATraceButOverNoInput) {
  const ScratchFolder scratch;
  const std::string page = scratch.Path("plan.html");
  const std::string trace = scratch.Path("trace.json");
  EXPECT_EQ(Cli({"partition", kLlama, "--report", page, "--trace", trace}).out,
            Cli({"partition", kLlama}).out);
  EXPECT_THAT(cli::ReadFile(page).value(), HasSubstr("<h1>llama3-8b.json</h1>"));
  EXPECT_THAT(cli::ReadFile(trace).value(), HasSubstr("Part 0 backward"));

  const std::string request = scratch.Write("request.json", kTwoLayers);
  ExpectFailure(Cli({"partition", request, "--trace", scratch.Path("./request.json")}), 2,
                "overwrite");
  EXPECT_EQ(cli::ReadFile(request).value(), kTwoLayers);
  ExpectFailure(Cli({"partition", request, "--report", scratch.Path("no/plan.html")}), 1,
                "No such file or directory");
}

TEST(CliTest, ListsTheCatalog) {
  EXPECT_THAT(Cli({"devices"}).out, testing::ContainsRegex("h100-sxm +76.8 GiB +989 +67 +yes"));
  EXPECT_THAT(Cli({"devices", "--json"}).out, HasSubstr(R"("kind": "mi300x")"));
}

TEST(CliTest, RedistributesOneTensorWithoutAFile) {
  const Outcome outcome = CliBothWays({"redistribute", "--shape=4096,4096", "--mesh=dp=4,tp=8",
                                       "--from=_,tp,sum=dp", "--to=dp,tp", "--dtype=f32"});
  EXPECT_EQ(outcome.exit_code, 0);
  EXPECT_THAT(outcome.out, AllOf(HasSubstr("1  reduce-scatter  dp    dp,tp\n"),
                                 HasSubstr("6.00 MiB by the busiest device (the floor)")));
  ExpectFailure(Cli({"redistribute", "--shape=8", "--mesh=a=2", "--from=a"}), 2, "--to is missing");
  ExpectFailure(Cli({"redistribute", "--shape=8", "--mesh=a", "--from=a", "--to=_"}), 2, "dp=4");
  ExpectFailure(Cli({"redistribute", kLlama, "--shape=8"}), 2, "without a request file");
  ExpectFailure(Cli({"partition", "--shape=8"}), 2, "only for redistribute");
}

TEST(CliTest, RedistributesTheExamples) {
  EXPECT_THAT(CliBothWays({"redistribute", SHARDPLAN_EXAMPLES "/redistribute-serving.json"}).out,
              AllOf(HasSubstr("layers.0.qkv, layers.1.qkv"), HasSubstr("exchange (f8_e4m3)")));
  EXPECT_THAT(CliBothWays({"redistribute", SHARDPLAN_EXAMPLES "/redistribute-lost-host.json"}).out,
              HasSubstr("checkpoint -> "));
}

TEST(CliTest, BadUsageExitsWith2) {
  ExpectFailure(Cli({}), 2, "Usage:");
  ExpectFailure(Cli({"partiton", kLlama}), 2, "partiton");
  ExpectFailure(Cli({"partition"}), 2, "one request file");
  ExpectFailure(Cli({"partition", kLlama, kLlama}), 2, "one request file");
  ExpectFailure(Cli({"partition", kLlama, "--jsno"}), 2, "--jsno");
  ExpectFailure(Cli({"partition", kLlama, "--server="}), 2, "HOST:PORT");
  ExpectFailure(Cli({"partition", kLlama, "--tls"}), 2, "--tls is only for --server");
  ExpectFailure(Cli({"partition", kLlama, "--timeout=30"}), 2, "such as 30s");
}

TEST(CliTest, ABadRequestExitsWith3) {
  ExpectFailure(Cli({"partition", "no-such.json"}), 3, "no-such.json");
  ExpectFailure(Cli({"partition", "-"}, R"({"grpah\u001b": {}})"), 3, R"(grpah\x1b)");
  ExpectFailure(CliBothWays({"partition", "-"}, kNoHosts), 3, "inventory.hosts");
}

TEST(CliTest, NoPlanExitsWith4) {
  ExpectFailure(CliBothWays({"partition", "-"}, kTooBigForAnyDevice), 4, "giant");
}

TEST(CliTest, ALimitExitsWith5) {
  ExpectFailure(CliBothWays({"partition", "-"}, R"({
    "graph": {"nodes": [{"name": "only"}]},
    "inventory": {"hosts": [{"devices": [{"kind": "h100-sxm", "count": 2000000000}]}]}})"),
                5, "devices");
}

TEST(CliTest, AServerThatHasGoneExitsWith6) {
  ServerProcess server;
  server.Stop(SIGTERM);
  ExpectFailure(Cli({"partition", kLlama, "--server", server.address()}), 6, server.address());
}

TEST(CliTest, AServerThatDoesNotAnswerExitsWith7) {
  const ServerProcess server;
  server.Freeze();
  ExpectFailure(Cli({"partition", kLlama, "--server", server.address(), "--timeout=50ms"}), 7,
                "no answer in 50ms");
}

TEST(CliTest, PrintsHelpAndVersion) {
  const Outcome help = Cli({"partition", "--help"});
  EXPECT_EQ(help.exit_code, 0);
  EXPECT_THAT(help.out, AllOf(HasSubstr("--goal GOAL"), HasSubstr("--server HOST:PORT"),
                              Not(HasSubstr("--mesh"))));
  EXPECT_THAT(Cli({"-h"}).out, AllOf(HasSubstr("  partition "), HasSubstr("  devices ")));
  EXPECT_EQ(Cli({"--version"}).out, absl::StrCat("shardplan ", Version(), "\n"));
}

}  // namespace
}  // namespace shardplan
