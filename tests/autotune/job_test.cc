#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "absl/strings/str_join.h"
#include "core/autotune/transformer_tuner.h"
#include "core/model/transformer.h"
#include "tests/autotune/requests.h"
#include "tests/testing/graphs.h"
#include "tests/testing/refusals.h"

namespace shardplan {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::HasSubstr;

v1::Candidate Score(std::string_view fields, std::string_view more = "") {
  return Best(JobRequest(kLlama8B, Hosts(2), 32, absl::StrCat(Fixed(fields), more)));
}

absl::Status Refusal(std::string_view more) {
  return AutoTune(JobRequest(kLlama8B, Hosts(2), 32, more)).status();
}

TEST(JobTest, AgreesWithPartitionOnTheSameSplit) {
  for (const std::string model :
       {"", "matmul_dtype: 'fp8'", "trainable_parameters: 41943040 frozen_dtype: 'nf4'",
        "fused_kernels: false"}) {
    SCOPED_TRACE(model);
    const v1::AutoTuneRequest request =
        JobRequest(kLlama8B, Hosts(1), 32,
                   absl::StrCat(Fixed("pipeline: 8 recompute: FULL"),
                                "memory_margin: 0 transformer {", model, "}"));
    auto split = FromText<v1::PartitionRequest>(
        "training { micro_batches: 32 recompute: FULL } throughput { parts: 8 }");
    *split.mutable_transformer() = request.job().transformer();
    *split.mutable_inventory() = request.inventory();
    for (int layer = 0; layer < 32; ++layer) {
      if (layer % 4 == 0) split.add_fixed_parts()->add_devices(layer / 4);
      split.mutable_fixed_parts(layer / 4)->add_modules(absl::StrCat("model.layers.", layer));
    }
    const v1::PartitionResponse plan = Partition(split).value();
    const v1::Candidate tuned = Best(request);
    EXPECT_NEAR(tuned.step_seconds() / plan.step_seconds(), 1, 1e-3);
    EXPECT_NEAR(1.0 * tuned.memory().peak_bytes() / plan.parts(7).memory().peak_bytes(), 1, 0.05);
  }
}

TEST(JobTest, ZeroBubbleHoldsNoLessThanPartitionReplays) {
  for (const auto& [recompute, chunks] :
       {std::pair("NONE", 1), std::pair("FULL", 1), std::pair("NONE", 2), std::pair("FULL", 2)}) {
    SCOPED_TRACE(absl::StrCat(recompute, " ", chunks));
    v1::AutoTuneRequest request =
        JobRequest(kLlama8B, Hosts(1), 32,
                   Fixed(absl::StrCat("pipeline: 4 schedule: ZERO_BUBBLE recompute: ", recompute,
                                      " virtual_stages: ", chunks)) +
                       "memory_margin: 0 transformer { vocab_size: 32000 }");
    request.mutable_inventory()->mutable_hosts(0)->mutable_devices(0)->set_memory_bytes(int64_t{400}
                                                                                        << 30);
    auto split = FromText<v1::PartitionRequest>(
        absl::StrCat("training { micro_batches: 32 schedule: ZERO_BUBBLE recompute: ", recompute,
                     "} throughput { parts: ", 4 * chunks, " max_parts_per_device: 2 }"));
    *split.mutable_transformer() = request.job().transformer();
    *split.mutable_inventory() = request.inventory();
    const int layers = 8 / chunks;
    for (int layer = 0; layer < 32; ++layer) {
      if (layer % layers == 0) split.add_fixed_parts()->add_devices(layer / layers % 4);
      split.mutable_fixed_parts(layer / layers)->add_modules(absl::StrCat("model.layers.", layer));
    }
    const v1::PartitionResponse plan = Partition(split).value();
    int64_t replayed = 0;
    for (const auto& part : plan.parts()) replayed = std::max(replayed, part.memory().peak_bytes());
    EXPECT_THAT(1.0 * Best(request).memory().peak_bytes() / replayed,
                AllOf(testing::Ge(0.995), testing::Le(1.15)));
  }
}

TEST(JobTest, WithoutOverheadsReplicasOnSeveralHostsCostWhatPartitionSays) {
  const v1::AutoTuneRequest request =
      JobRequest(kLlama8B,
                 "hosts { count: 4 devices { kind: 'b200' memory_bytes: 400000000000 } "
                 "network { bytes_per_second: 10e9 } }",
                 8, Fixed("data: 4"));
  auto split = FromText<v1::PartitionRequest>(
      "training { micro_batches: 8 recompute: NONE } throughput { parts: 1 } "
      "fixed_parts { modules: 'model' devices: [0, 1, 2, 3] }");
  *split.mutable_transformer() = request.job().transformer();
  *split.mutable_inventory() = request.inventory();
  const double partition_seconds = Partition(split).value().step_seconds();
  EXPECT_GT(Best(request).step_seconds(), 1.5 * partition_seconds);

  std::vector<std::string> assumptions;
  autotune::Job job = autotune::ReadJob(request, assumptions).value();
  job.overheads = Overheads();
  const autotune::Tuning ideal = TuneTransformer(job, assumptions, Cancellation()).value();
  EXPECT_NEAR(ideal.candidates[0].estimate.step_seconds / partition_seconds, 1, 1e-3);
}

TEST(JobTest, EachZeroStageShardsOneMoreThing) {
  const auto memory = [](std::string_view fields) {
    return Score(absl::StrCat("data: 8 ", fields)).memory();
  };
  const v1::Memory whole = memory("");
  EXPECT_EQ(whole.parameter_bytes(), 2 * int64_t{8'030'261'248});
  EXPECT_EQ(memory("zero_stage: 1").optimizer_bytes(), whole.optimizer_bytes() / 8);
  EXPECT_EQ(memory("zero_stage: 1").gradient_bytes(), whole.gradient_bytes());
  EXPECT_EQ(memory("zero_stage: 2").gradient_bytes(), whole.gradient_bytes() / 8);
  EXPECT_EQ(memory("zero_stage: 3").parameter_bytes(), whole.parameter_bytes() / 8);
  EXPECT_EQ(memory("zero_stage: 3 data_shard: 2").parameter_bytes(), whole.parameter_bytes() / 2);
}

TEST(JobTest, TheMarginIsTheCallersToChangeAndCountsAsBuffers) {
  const v1::Memory safe = Score("").memory();
  const v1::Memory bare = Score("", "memory_margin: 0").memory();
  EXPECT_NEAR(safe.activation_bytes(), bare.activation_bytes(), 2);
  EXPECT_NEAR(safe.buffer_bytes() - bare.buffer_bytes(),
              0.2 * safe.activation_bytes() + 0.5 * safe.gradient_bytes(), 10);
}

TEST(JobTest, OnlyMegatronIsTrustedToGatherInputsAgain) {
  const auto peak = [](std::string_view trainer) {
    return Score("tensor: 8 sequence_parallel: true",
                 absl::StrCat("memory_margin: 1 transformer { vocab_size: 131072 } trainer: '",
                              trainer, "'"))
        .memory()
        .peak_bytes();
  };
  EXPECT_NEAR(peak("torchtitan") - peak("megatron"), 32 * 2.0 * 8192 * 4096 * 2, 10);
}

TEST(JobTest, SchedulesTradeIdleTimeForMemory) {
  const v1::Candidate plain = Score("pipeline: 4");
  const v1::Candidate interleaved = Score("pipeline: 4 schedule: INTERLEAVED virtual_stages: 2");
  EXPECT_NEAR(interleaved.times().bubble_seconds() / plain.times().bubble_seconds(), 0.5, 0.01);
  EXPECT_GT(interleaved.memory().activation_bytes(), plain.memory().activation_bytes());
  EXPECT_LT(Score("pipeline: 4 schedule: ZERO_BUBBLE").times().bubble_seconds(),
            0.6 * plain.times().bubble_seconds());
  EXPECT_GT(Score("pipeline: 4 schedule: GPIPE").memory().activation_bytes(),
            7 * plain.memory().activation_bytes());
}

TEST(JobTest, SelectiveRecomputationDropsTheScores) {
  const auto bytes = [](std::string_view fields) {
    return Score(fields, "transformer { flash_attention: false }").memory().activation_bytes();
  };
  // The probabilities of all layers but the one that runs, which the head's peak may hide too.
  const double scores = 32.0 * 8192 * 8192 * 2;
  EXPECT_NEAR((bytes("") - bytes("recompute: SELECTIVE")) / scores, 31.5, 0.51);
}

TEST(JobTest, AdaptersAndFp8ChangeMemoryAndTime) {
  const v1::Candidate lora =
      Score("", "transformer { trainable_parameters: 32000000 frozen_dtype: 'nf4' }");
  EXPECT_EQ(lora.memory().optimizer_bytes(), 12 * 32'000'000);
  EXPECT_LT(lora.memory().parameter_bytes(), 6.2e9);
  EXPECT_LT(lora.step_seconds(), 0.85 * Score("").step_seconds());
  EXPECT_LT(Score("", "transformer { matmul_dtype: 'fp8' }").step_seconds(),
            0.9 * Score("").step_seconds());
  ExpectInvalid(AutoTune(JobRequest(kLlama8B, Hosts(1, "a100-sxm-80gb"), 8,
                                    "transformer { matmul_dtype: 'fp8' }"))
                    .status(),
                "job.transformer.matmul_dtype", "a100");
}

TEST(JobTest, RefusesBadSettingsByName) {
  ExpectInvalid(Refusal("fixed { tensor: 3 }"), "job.fixed.tensor", "heads");
  ExpectInvalid(Refusal("fixed { data: 0 }"), "job.fixed.data", "from 1");
  ExpectInvalid(Refusal("fixed { data: 8 micro_batch_size: 8 }"), "job.fixed.micro_batch_size",
                "global_batch_size");
  ExpectInvalid(Refusal("fixed { layers_per_stage: [1, 2] }"), "job.fixed.layers_per_stage",
                "add up");
  ExpectInvalid(Refusal("trainer: 'nemo'"), "job.trainer", "nemo");
  ExpectInvalid(Refusal("measured { step_seconds: 1 }"), "job.measured[0].parallelism",
                "every field");
  ExpectInvalid(Refusal("transformer { frozen_dtype: 'nf4' }"), "job.transformer.frozen_dtype",
                "trainable_parameters");
  ExpectNoPlan(Refusal("fixed { data: 32 }"), "takes 32 devices, and 16 are available");
}

TEST(JobTest, PartitionRefusesWhatOnlyAutoTuneHas) {
  const auto request = FromText<v1::PartitionRequest>(absl::StrCat(
      "transformer {", kLlama8B, "} inventory {", Hosts(1), "} training { recompute: SELECTIVE }"));
  ExpectInvalid(Partition(request).status(), "training.recompute", "NONE or FULL");
}

// The faults that users of other planners and trainers report.
TEST(JobFaultsTest, MemoryIsMoreThanModelStates) {
  const v1::Memory memory = Score("data: 4 zero_stage: 3").memory();
  EXPECT_GT(memory.activation_bytes(), 20e9);
  EXPECT_GT(memory.buffer_bytes(), 2e9);
}

TEST(JobFaultsTest, ExpertsAreShardedAndTheirActivationsGrowWithVisits) {
  const auto memory = [](int expert, int visits) {
    return Score(absl::StrCat("data: 8 expert: ", expert),
                 absl::StrCat("transformer { experts: 8 experts_per_token: ", visits, "}"))
        .memory();
  };
  const int64_t one_expert = int64_t{32} * 3 * 4096 * 14336 * 2;
  EXPECT_EQ(memory(1, 1).parameter_bytes() - memory(8, 1).parameter_bytes(), 7 * one_expert);
  EXPECT_GT(memory(1, 8).activation_bytes(), 4 * memory(1, 1).activation_bytes());
}

TEST(JobFaultsTest, TensorRanksBeyondTheKeyHeadsNeedMegatron) {
  const std::string job = "transformer { kv_heads: 2 } fixed { tensor: 4 }";
  ExpectInvalid(Refusal(job + "trainer: 'torchtitan'"), "job.fixed.tensor", "kv_heads");
  EXPECT_TRUE(Refusal(job + "trainer: 'megatron'").ok());
}

TEST(JobFaultsTest, MegatronPadsTheVocabulary) {
  const auto bytes = [](int tensor, int vocabulary) {
    return Score(absl::StrCat("tensor: ", tensor),
                 absl::StrCat("trainer: 'megatron' transformer { vocab_size: ", vocabulary, "}"))
        .memory()
        .parameter_bytes();
  };
  EXPECT_EQ(bytes(1, 32002), bytes(1, 32128));
  EXPECT_LT(bytes(1, 32002), bytes(1, 32256));
  EXPECT_EQ(bytes(2, 32002), bytes(2, 32256));
}

TEST(JobFaultsTest, TooFewMicroBatchesAreNeverRecommended) {
  EXPECT_EQ(
      Best(JobRequest(kLlama8B, Hosts(2), 1, "fixed { pipeline: 2 }")).parallelism().schedule(),
      v1::GPIPE);
  ExpectInvalid(Refusal("fixed { pipeline: 2 data: 1 micro_batch_size: 32 schedule: ONE_F_ONE_B }"),
                "job.fixed.schedule", "as many micro-batches");
  ExpectInvalid(AutoTune(JobRequest(kLlama8B, Hosts(2), 3,
                                    Fixed("pipeline: 6 virtual_stages: 2 schedule: INTERLEAVED") +
                                        "trainer: 'megatron'"))
                    .status(),
                "job.fixed.virtual_stages", "multiple of pipeline");
  const auto scored = AutoTune(JobRequest(kLlama8B, Hosts(2), 1, Fixed("pipeline: 2")));
  EXPECT_THAT(scored->provenance().assumptions(),
              Contains(HasSubstr("Warning: job.fixed.schedule")));
}

TEST(LaunchTest, Megatron) {
  const v1::Candidate candidate = Score(
      "tensor: 2 pipeline: 4 data: 2 zero_stage: 1 sequence_parallel: true layers_per_stage: [7, "
      "9, 9, 7]",
      "trainer: 'megatron'");
  EXPECT_EQ(absl::StrJoin(candidate.launch().arguments(), " "),
            "--tensor-model-parallel-size 2 --pipeline-model-parallel-size 4 "
            "--context-parallel-size 1 --micro-batch-size 1 "
            "--global-batch-size 32 --seq-length 8192 --sequence-parallel "
            "--pipeline-model-parallel-layout Et*7|t*9|t*9|t*7L "
            "--overlap-grad-reduce --use-distributed-optimizer --overlap-param-gather --bf16");
}

TEST(LaunchTest, TorchTitan) {
  EXPECT_THAT(
      Score("pipeline: 2 data: 8 data_shard: 4 zero_stage: 1 layers_per_stage: [1, 31]",
            "trainer: 'torchtitan'")
          .launch()
          .config_json(),
      AllOf(HasSubstr(R"("data_parallel_replicate_degree": 2, "data_parallel_shard_degree": 4)"),
            HasSubstr(R"([["tok_embeddings", "layers.0"], ["layers.1",)"),
            HasSubstr(R"("num_pp_microbatches": 4)")));
}

TEST(LaunchTest, DeepSpeed) {
  EXPECT_THAT(
      Score("data: 8 zero_stage: 3 micro_batch_size: 2", "trainer: 'deepspeed'")
          .launch()
          .config_json(),
      HasSubstr(
          R"("train_micro_batch_size_per_gpu": 2, "gradient_accumulation_steps": 2, "zero_optimization": {"stage": 3)"));
  ExpectInvalid(Refusal("trainer: 'deepspeed' fixed { pipeline: 2 zero_stage: 2 }"),
                "job.fixed.zero_stage", "DeepSpeed pipeline");
}

void AddRun(const v1::Candidate& candidate, double seconds, int64_t peak_bytes,
            v1::AutoTuneRequest& request) {
  v1::TrainingJob::Run& run = *request.mutable_job()->add_measured();
  *run.mutable_parallelism() = candidate.parallelism();
  run.set_step_seconds(seconds);
  run.set_peak_bytes(peak_bytes);
}

TEST(CalibrationTest, OneRunIsReproduced) {
  const v1::Candidate plain = Score("tensor: 8");
  for (const double factor : {0.8, 1.5}) {
    v1::AutoTuneRequest request = JobRequest(kLlama8B, Hosts(2), 32, Fixed("tensor: 8"));
    AddRun(plain, factor * plain.step_seconds(),
           static_cast<int64_t>(factor * plain.memory().peak_bytes()), request);
    EXPECT_NEAR(Best(request).step_seconds() / plain.step_seconds(), factor, 1e-9);
    EXPECT_NEAR(1.0 * Best(request).memory().peak_bytes() / plain.memory().peak_bytes(), factor,
                1e-6);
  }
}

TEST(CalibrationTest, TwoRunsRevealSlowLinksAndPredictAThird) {
  const auto with_slow_links = [](const v1::Candidate& each) {
    return each.step_seconds() + 2 * each.times().communication_seconds();
  };
  v1::AutoTuneRequest request = JobRequest(kLlama8B, Hosts(2), 32, Fixed("tensor: 4"));
  for (const v1::Candidate& run : {Score("tensor: 2"), Score("tensor: 8")})
    AddRun(run, with_slow_links(run), run.memory().peak_bytes(), request);
  EXPECT_NEAR(Best(request).step_seconds() / with_slow_links(Score("tensor: 4")), 1, 0.02);
}

v1::AutoTuneRequest GraphRequest(int hosts, std::string_view more = "") {
  v1::AutoTuneRequest request =
      JobRequest(kLlama8B, Hosts(hosts), 64, "transformer { sequence_length: 2048 }");
  std::vector<std::string> assumptions;
  v1::Graph graph =
      ExpandTransformer(ResolveTransformer(request.job().transformer(), "", assumptions).value(), 2,
                        true)
          .value();
  *request.mutable_job()->mutable_graph() = std::move(graph);
  *request.mutable_job() = With(request.job(), more);
  return request;
}

TEST(GraphJobTest, EachCandidateHoldsEveryNodeFitsAndScoresTheSameAgain) {
  v1::AutoTuneRequest request = GraphRequest(1);
  const v1::AutoTuneResponse response = AutoTune(request).value();
  EXPECT_GT(response.candidates_size(), 1);
  for (const v1::Candidate& candidate : response.candidates()) {
    int nodes = 0;
    for (const v1::Candidate::Stage& stage : candidate.stages()) nodes += stage.nodes_size();
    EXPECT_EQ(nodes, request.job().graph().nodes_size());
    EXPECT_EQ(candidate.parallelism().micro_batch_size(), 2);
    EXPECT_LE(candidate.memory().peak_bytes(), candidate.memory().capacity_bytes());
    *request.mutable_job()->mutable_fixed() = candidate.parallelism();
    EXPECT_EQ(Best(request).step_seconds(), candidate.step_seconds());
  }
}

TEST(GraphJobTest, NoFixedShardingIsFaster) {
  for (const int pipeline : {1, 2}) {
    const std::string degrees =
        absl::StrCat("micro_batch_size: 2 pipeline: ", pipeline, " data: ", 16 / pipeline);
    v1::AutoTuneRequest request = GraphRequest(2, absl::StrCat("fixed {", degrees, "}"));
    request.mutable_inventory()->mutable_hosts(0)->mutable_network()->set_bytes_per_second(10e9);
    const v1::Candidate best = Best(request);
    // So slow a network keeps each group inside a host.
    EXPECT_LE(best.parallelism().data_shard(), 8);
    double fastest = INFINITY;
    for (const std::string_view recompute : {"NONE", "FULL"}) {
      for (const int stage : {0, 1, 2, 3}) {
        for (int shard = 2; shard <= 16 / pipeline; shard *= 2) {
          *request.mutable_job() = With(
              request.job(), Fixed(absl::StrCat(degrees, " recompute: ", recompute,
                                                " zero_stage: ", stage, " data_shard: ", shard)));
          if (const v1::Candidate other = Best(request); other.fits())
            fastest = std::min(fastest, other.step_seconds());
        }
      }
    }
    EXPECT_DOUBLE_EQ(best.step_seconds(), fastest);
  }
}

TEST(GraphJobTest, CandidatesAreTheFastestOfAllFixedLayouts) {
  constexpr int kDevices = 4;
  // With the less memory, pipelines need ZeRO or recomputation.
  for (const int64_t memory : {int64_t{1} << 40, int64_t{1200} << 20}) {
    SCOPED_TRACE(memory);
    auto request = FromText<v1::AutoTuneRequest>("job { global_batch_size: 12 max_candidates: 3 }");
    *request.mutable_inventory() = OneHost(kDevices, memory, 1e10);
    v1::Graph& graph = *request.mutable_job()->mutable_graph() = BranchyGraph(80, 3, 7);
    for (v1::Node& node : *graph.mutable_nodes())
      AddWeight(graph, node, node.name() + ".w", 1 << 22);
    const v1::AutoTuneResponse response = AutoTune(request).value();

    std::vector<double> fastest;
    for (const int data : {1, 2, 3, 4}) {
      for (int pipeline = 1; data * pipeline <= kDevices; ++pipeline) {
        double& least = fastest.emplace_back(INFINITY);
        for (const std::string_view recompute : {"NONE", "FULL"}) {
          for (int stage = 0; stage <= (data > 1 ? 3 : 0); ++stage) {
            *request.mutable_job() =
                With(request.job(),
                     Fixed(absl::StrCat("data: ", data, " pipeline: ", pipeline,
                                        " zero_stage: ", stage, " recompute: ", recompute)));
            if (const v1::Candidate each = Best(request); each.fits())
              least = std::min(least, each.step_seconds());
          }
        }
      }
    }
    std::ranges::sort(fastest);
    ASSERT_EQ(response.candidates_size(), 3);
    for (int index = 0; index < 3; ++index)
      EXPECT_LE(response.candidates(index).step_seconds(), fastest[index]);
  }
}

TEST(GraphJobTest, CostsWhatItsTransformerDoes) {
  const std::string fixed = Fixed("data: 8 zero_stage: 3 micro_batch_size: 2");
  const v1::Candidate graph = Best(GraphRequest(1, fixed));
  const v1::Candidate transformer = Best(JobRequest(
      kLlama8B, Hosts(1), 64, fixed + "memory_margin: 0 transformer { sequence_length: 2048 }"));
  EXPECT_NEAR(graph.step_seconds() / transformer.step_seconds(), 1, 0.01);
  EXPECT_NEAR(1.0 * graph.memory().peak_bytes() / transformer.memory().peak_bytes(), 1, 0.03);
}

TEST(GraphJobTest, ScoresWhatDoesNotFitAndRefusesWhatAGraphLacks) {
  EXPECT_FALSE(Best(GraphRequest(1, Fixed("micro_batch_size: 2"))).fits());
  ExpectInvalid(AutoTune(GraphRequest(1, "fixed { tensor: 2 }")).status(), "job.fixed.tensor",
                "for a graph");
  v1::AutoTuneRequest small = GraphRequest(1);
  small.mutable_inventory()->mutable_hosts(0)->mutable_devices(0)->set_count(1);
  ExpectNoPlan(AutoTune(small).status(), "devices of kind \"h100-sxm\" would");
}

}  // namespace
}  // namespace shardplan
