// What a pipeline costs and where it goes, on cases worked out by hand.
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/partition/plans.h"
#include "tests/partition/random_requests.h"
#include "tests/testing/graphs.h"
#include "tests/testing/random.h"
#include "tests/testing/text_proto.h"

namespace shardplan {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;

v1::Inventory Hosts(int hosts, int devices_each, double link, double network) {
  v1::Inventory inventory = OneHost(devices_each, int64_t{1} << 50, link);
  inventory.mutable_hosts(0)->set_count(hosts);
  inventory.mutable_hosts(0)->mutable_network()->set_bytes_per_second(network);
  return inventory;
}

v1::Graph TrainedChain(const std::vector<double>& seconds, int64_t output_bytes,
                       int64_t weight_bytes) {
  v1::Graph graph = ChainGraph(seconds, output_bytes);
  for (v1::Node& node : *graph.mutable_nodes())
    AddWeight(graph, node, node.name() + ".w", weight_bytes);
  return graph;
}

TEST(PipelineTest, AStepIsTheBubbleTheSlowestPartAndTheUpdate) {
  v1::Inventory inventory = OneHost(2, 1 << 20, 4);
  inventory.mutable_hosts(0)->mutable_devices(0)->set_memory_bytes_per_second(10);
  const v1::PartitionResponse response =
      MustPartition(TrainingRequest(TrainedChain({10, 20}, 8, 20), inventory, 5, 2));
  // Each end pays 2 s for the activation and 2 s for its gradient. Ten parameters move 32 bytes
  // each.
  EXPECT_EQ(response.parts(0).compute_seconds(), 30);
  EXPECT_EQ(response.parts(0).transfer_seconds(), 4);
  EXPECT_EQ(response.parts(0).optimizer_seconds(), 32);
  EXPECT_EQ(response.bottleneck_seconds(), 64);
  EXPECT_EQ(response.step_seconds(), 34 + 64 + 4 * 64 + 32);
  EXPECT_EQ(response.lower_bound(), response.step_seconds());
}

TEST(PipelineTest, FrozenLayersHaveNoBackwardPassAndSendNoGradient) {
  v1::Graph graph = ChainGraph({10, 10}, 8);
  AddWeight(graph, *graph.mutable_nodes(0), "frozen", 100, v1::Tensor::CONSTANT);
  AddWeight(graph, *graph.mutable_nodes(1), "trained", 100);
  const v1::Part first = MustPartition(TrainingRequest(graph, OneHost(2), 4, 2)).parts(0);
  EXPECT_EQ(first.compute_seconds(), 10);
  EXPECT_EQ(first.transfer_seconds(), 8);
  EXPECT_EQ(first.memory().parameter_bytes(), 100);
  EXPECT_EQ(first.memory().gradient_bytes() + first.memory().optimizer_bytes(), 0);
}

TEST(PipelineTest, OnlyThePartsThatMustRecomputeDo) {
  v1::Graph graph = TrainedChain({1, 1, 1, 1}, 2, 2);
  for (v1::Node& node : *graph.mutable_nodes()) node.set_saved_extra_bytes(1000);
  // Beside its scratch space, a device holds two micro-batches of one layer.
  v1::PartitionRequest request = TrainingRequest(graph, OneHost(4, 3500, 1e9), 16, 4);
  const auto modes = [&] {
    std::vector<v1::Recompute> list;
    const v1::PartitionResponse response = MustPartition(request);
    for (const v1::Part& part : response.parts()) list.push_back(part.recompute());
    return list;
  };
  EXPECT_THAT(modes(), ElementsAre(v1::FULL, v1::FULL, v1::NONE, v1::NONE));
  EXPECT_EQ(MustPartition(request).parts(0).compute_seconds(), 4);
  request.mutable_training()->set_schedule(v1::GPIPE);
  EXPECT_THAT(modes(), ElementsAre(v1::FULL, v1::FULL, v1::FULL, v1::FULL));
}

TEST(PipelineTest, ADeviceStaysUnusedWhenTheCutCostsMore) {
  EXPECT_THAT(PartSizes(MustPartition(InferenceRequest(ChainGraph({1, 1}, 5), OneHost(2)))),
              ElementsAre(2));
}

TEST(PipelineTest, UnavailableDevicesAreSkippedAndKeepTheirNumbers) {
  const auto inventory = With(OneHost(4), "unavailable_devices: [0, 2]");
  EXPECT_THAT(PartDevices(MustPartition(InferenceRequest(ChainGraph({1, 1, 1, 1}), inventory))),
              ElementsAre(1, 3));
}

TEST(PipelineTest, OnlyTheLightCutCrossesTheNetwork) {
  v1::Graph graph = ChainGraph({10, 10, 10, 10}, 1000);
  graph.mutable_tensors(0)->set_bytes(4);
  // The light cut comes after the first part, so that part must have a host to itself.
  const v1::PartitionResponse response =
      MustPartition(InferenceRequest(graph, Hosts(2, 3, 1000, 3), 4));
  EXPECT_THAT(PartDevices(response), ElementsAre(0, 3, 4, 5));
  EXPECT_EQ(response.parts(0).transfer_seconds(), 4);
  EXPECT_EQ(response.objective(), 10 + 4 + 1);
}

TEST(PipelineTest, PartsThatShareAWeightShareAHost) {
  v1::Graph graph = ChainGraph({10, 10, 10, 10}, 1);
  AddWeight(graph, *graph.mutable_nodes(0), "tied", 1'000'000);
  graph.mutable_nodes(3)->add_inputs("tied");
  const std::vector<int> devices =
      PartDevices(MustPartition(TrainingRequest(graph, Hosts(2, 2, 1e6, 1000), 8, 4)));
  EXPECT_EQ(devices[0] / 2, devices[3] / 2);
}

TEST(PipelineTest, ReplicasShareAHostWhenGradientsOutweighActivations) {
  const auto replicas_share_a_host = [](int64_t output_bytes, int64_t weight_bytes) {
    v1::PartitionRequest request = TrainingRequest(
        TrainedChain({100, 100}, output_bytes, weight_bytes), Hosts(2, 2, 1e6, 200), 64, 2);
    request.mutable_throughput()->clear_replication();
    const v1::Part part = MustPartition(request).parts(0);
    EXPECT_EQ(part.devices_size(), 2);
    return part.devices(0) / 2 == part.devices(1) / 2;
  };
  EXPECT_TRUE(replicas_share_a_host(1, 100'000));
  EXPECT_FALSE(replicas_share_a_host(1000, 2));
}

TEST(PipelineTest, TheBackwardPassHidesPartOfTheAllReduce) {
  v1::PartitionRequest request =
      TrainingRequest(TrainedChain({10}, 0, 200), OneHost(2, 1 << 20, 8), 64);
  request.mutable_throughput()->clear_replication();
  const v1::PartitionResponse response = MustPartition(request);
  EXPECT_THAT(response.parts(0).devices(), ElementsAre(0, 1));
  EXPECT_EQ(response.parts(0).synchronization_seconds(), 50 - 20);
  EXPECT_EQ(response.bottleneck_seconds(), 15);
  EXPECT_EQ(response.step_seconds(), 32 * 30 + 30);
}

TEST(PipelineTest, FasterDevicesTakeMoreLayers) {
  const v1::PartitionResponse response = MustPartition(FromText<v1::PartitionRequest>(R"(
    transformer { layers: 24 hidden_size: 2048 ffn_size: 8192 heads: 16 vocab_size: 1000 sequence_length: 2048 }
    inventory { hosts { devices { kind: "NVIDIA A100-SXM4-80GB" } devices { kind: "H100-SXM" } } }
    throughput { replication: NONE })"));
  ASSERT_EQ(response.parts_size(), 2);
  const int fast = response.parts(0).devices(0) == 1 ? 0 : 1;
  EXPECT_GT(response.parts(fast).nodes_size(), 2 * response.parts(1 - fast).nodes_size());
  EXPECT_EQ(response.lower_bound(), response.objective());
  EXPECT_EQ(response.parts(0).modules(0), "model.embed_tokens");
  EXPECT_EQ(response.training().micro_batches(), 8);
  EXPECT_EQ(response.training().optimizer().state_bytes(), 12);
  EXPECT_THAT(response.provenance().assumptions(), Contains(HasSubstr("estimated, not measured")));
}

TEST(PipelineTest, TheOrderOfNodesAndTensorsChangesNoByte) {
  int planned = 0;
  for (int seed = 0; seed < 300; ++seed) {
    v1::PartitionRequest request = RandomRequest(
        {.training = seed % 2 == 0, .several_hosts = true, .replicas = true, .max_nodes = 14},
        seed);
    const auto first = Partition(request);
    Random random(seed);
    random.Shuffle(*request.mutable_graph()->mutable_nodes());
    random.Shuffle(*request.mutable_graph()->mutable_tensors());
    const auto second = Partition(request);
    ASSERT_EQ(first.status(), second.status()) << seed;
    if (!first.ok()) continue;
    ++planned;
    EXPECT_EQ(first->SerializeAsString(), second->SerializeAsString()) << seed;
  }
  EXPECT_GT(planned, 50);
}

TEST(PipelineTest, TheFingerprintFollowsThePlan) {
  const auto fingerprint = [](const std::vector<double>& seconds) {
    return MustPartition(InferenceRequest(ChainGraph(seconds), OneHost(2)))
        .provenance()
        .fingerprint();
  };
  EXPECT_EQ(fingerprint({1, 1, 2}), fingerprint({1, 1.1, 2}));
  EXPECT_NE(fingerprint({1, 1, 2}), fingerprint({2, 1, 1}));
}

TEST(PipelineTest, ADeepGraphNeedsNoDeepStack) {
  v1::PartitionRequest request =
      InferenceRequest(ChainGraph(std::vector<double>(200'000, 1)), OneHost(8));
  // A cycle through 100,000 nodes, for the search that merges it.
  request.mutable_graph()->mutable_nodes(0)->set_colocation("ends");
  request.mutable_graph()->mutable_nodes(99'999)->set_colocation("ends");
  EXPECT_EQ(MustPartition(request).objective(), 100'000);
}

TEST(PipelineTest, AWideGraphIsSplitNearlyEvenly) {
  const v1::PartitionResponse response = MustPartition(
      InferenceRequest(BranchyGraph(5000, 40, 1), OneHost(8, int64_t{1} << 50, 1e12)));
  EXPECT_LT(response.objective(), 1.01 * response.lower_bound());
}

TEST(PipelineTest, ACancelledCallGivesNoPlan) {
  Cancellation cancellation;
  cancellation.Cancel();
  EXPECT_EQ(
      Partition(InferenceRequest(ChainGraph({1, 1}), OneHost(2)), cancellation).status().code(),
      absl::StatusCode::kCancelled);
}

TEST(PipelineTest, ACancelAtAnyMomentNeverChangesTheAnswer) {
  const v1::PartitionRequest request =
      InferenceRequest(BranchyGraph(300, 4, 2), OneHost(6, int64_t{1} << 50, 1e10));
  const std::string whole = MustPartition(request).SerializeAsString();
  for (int delay = 0; delay < 20; ++delay) {
    Cancellation cancellation;
    const std::jthread canceller([&] {
      std::this_thread::sleep_for(std::chrono::microseconds(50 * delay * delay));
      cancellation.Cancel();
    });
    const auto response = Partition(request, cancellation);
    EXPECT_TRUE(response.ok() ? response->SerializeAsString() == whole
                              : absl::IsCancelled(response.status()));
  }
}

TEST(PipelineTest, NamesStayTextInThePicture) {
  v1::Graph graph;
  graph.set_name("a\" -> b &amp; \\N\n");
  AddProfiled(graph, "x", 1, {}, 2048);
  AddProfiled(graph, "y", 1, {"x"});
  v1::PartitionRequest request = InferenceRequest(graph, OneHost(2), 2);
  EXPECT_EQ(MustPartition(request).dot(), "");
  request.set_include_dot(true);
  const std::string dot = MustPartition(request).dot();
  EXPECT_THAT(dot, HasSubstr(R"(label="\"a\\\" -> b &amp;amp; \\\\N\\n\"";)"));
  EXPECT_THAT(dot, HasSubstr(R"(part0 -> part1 [label=" 2.00 KiB"];)"));
}

TEST(PipelineTest, ATransformerInInferenceSendsItsWholeMicroBatch) {
  const auto cut_bytes = [](std::string_view inference) {
    const auto request = FromText<v1::PartitionRequest>(R"(
      transformer { layers: 4 hidden_size: 512 ffn_size: 2048 heads: 8 vocab_size: 100 sequence_length: 512 }
      inventory { hosts { devices { kind: "l4" count: 2 } } }
      fixed_parts { modules: ["model.embed_tokens", "model.layers.0", "model.layers.1"] }
      fixed_parts { modules: ["model.layers.2", "model.layers.3", "lm_head"] })");
    return Partition(With(request, inference)).value().cut_bytes();
  };
  EXPECT_EQ(cut_bytes("inference { micro_batch_size: 4 }") - cut_bytes("inference {}"),
            3 * 512 * 512 * 2);
}

}  // namespace
}  // namespace shardplan
