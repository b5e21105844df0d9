#include <algorithm>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/partition/plans.h"
#include "tests/partition/random_requests.h"
#include "tests/testing/graphs.h"
#include "tests/testing/random.h"
#include "tests/testing/refusals.h"
#include "tests/testing/text_proto.h"

namespace shardplan {
namespace {

using testing::ElementsAre;

v1::PartitionRequest PerPart(const v1::PartitionRequest& request) {
  return With(request, "throughput { replication: PER_PART }");
}

v1::PartitionRequest Whole(const v1::PartitionRequest& request) {
  return With(request, "throughput { replication: WHOLE_PIPELINE }");
}

std::vector<int> Replicas(const v1::PartitionResponse& response) {
  std::vector<int> counts;
  for (const v1::Part& part : response.parts()) counts.push_back(part.devices_size());
  return counts;
}

// No device of 100 bytes holds two of its nodes.
v1::Graph HeavyChain(const std::vector<double>& seconds) {
  v1::Graph graph = ChainGraph(seconds);
  for (v1::Node& node : *graph.mutable_nodes()) AddWeight(graph, node, node.name() + ".w", 60);
  return graph;
}

TEST(PerPartTest, ASlowPartGetsMoreReplicas) {
  const v1::PartitionRequest request = InferenceRequest(HeavyChain({3, 1, 2}), OneHost(6, 100));
  const v1::PartitionResponse response = MustPartition(PerPart(request));
  EXPECT_THAT(Replicas(response), ElementsAre(3, 1, 2));
  EXPECT_DOUBLE_EQ(response.objective(), 1);
  EXPECT_DOUBLE_EQ(response.lower_bound(), 1);
  EXPECT_DOUBLE_EQ(MustPartition(Whole(request)).objective(), 1.5);
}

// As in VGG: the work is in the first layers, and the weights are in the last.
TEST(PerPartTest, LargeWeightsAreNotReplicatedOverASlowLink) {
  v1::Graph graph = ChainGraph({7, 1});
  AddWeight(graph, *graph.mutable_nodes(0), "filters", 2);
  AddWeight(graph, *graph.mutable_nodes(1), "matrix", 2000);
  const v1::PartitionResponse response =
      MustPartition(PerPart(TrainingRequest(graph, OneHost(8), 14)));
  EXPECT_THAT(Replicas(response), ElementsAre(testing::Ge(5), 1));
  EXPECT_EQ(response.lower_bound(), response.objective());
}

TEST(PerPartTest, TheNumberOfPartsIsKept) {
  const v1::PartitionResponse response =
      MustPartition(PerPart(InferenceRequest(ChainGraph({4, 1, 1, 1}), OneHost(7), 3)));
  EXPECT_EQ(response.parts_size(), 3);
  EXPECT_DOUBLE_EQ(response.objective(), 1);
}

TEST(PerPartTest, FixedPartsMayListUnlikeNumbersOfDevices) {
  v1::PartitionRequest request = PerPart(InferenceRequest(HeavyChain({3, 4, 1}), OneHost(8, 100)));
  AddFixedPart(request, {"n0"}, {7, 2, 5});
  AddFixedPart(request, {"n2"}, {0});
  const v1::PartitionResponse response = MustPartition(request);
  EXPECT_THAT(response.parts(0).devices(), ElementsAre(7, 2, 5));
  EXPECT_THAT(response.parts(1).devices(), ElementsAre(1, 3, 4, 6));
  EXPECT_THAT(response.parts(2).devices(), ElementsAre(0));

  *request.mutable_fixed_parts() = response.parts();
  EXPECT_EQ(MustPartition(request).provenance().fingerprint(), response.provenance().fingerprint());
}

TEST(PerPartTest, APlanSentBackScoresTheSame) {
  int uneven = 0;
  for (int seed = 0; seed < 600; ++seed) {
    SCOPED_TRACE(seed);
    v1::PartitionRequest request = PerPart(RandomRequest({.training = seed % 2 == 0,
                                                          .several_hosts = seed % 3 == 0,
                                                          .replicas = true,
                                                          .max_nodes = 8,
                                                          .max_devices = 7},
                                                         seed));
    const auto response = Partition(request);
    if (!response.ok()) continue;
    const std::vector<int> replicas = Replicas(*response);
    if (std::ranges::min(replicas) < std::ranges::max(replicas)) ++uneven;
    *request.mutable_fixed_parts() = response->parts();
    const v1::PartitionResponse again = MustPartition(request);
    EXPECT_EQ(again.provenance().fingerprint(), response->provenance().fingerprint());
    EXPECT_EQ(again.objective(), response->objective());
    EXPECT_EQ(again.lower_bound(), response->objective());
  }
  EXPECT_GT(uneven, 50);
}

TEST(PerPartTest, AModelThatCannotFitIsRefused) {
  ExpectNoPlan(
      Partition(PerPart(InferenceRequest(HeavyChain({1, 1, 1}), OneHost(2, 100)))).status(),
      "memory");
}

TEST(PerPartTest, ThousandsOfDevicesAreSharedByWork) {
  const v1::PartitionResponse response =
      MustPartition(PerPart(InferenceRequest(HeavyChain({5, 1, 2}), OneHost(8000, 100))));
  EXPECT_THAT(Replicas(response), ElementsAre(5000, 1000, 2000));
}

TEST(PerPartTest, AMixedClusterIsNoWorseThanWithEvenReplicas) {
  const auto request = FromText<v1::PartitionRequest>(R"(
      transformer { layers: 32 hidden_size: 4096 ffn_size: 14336 heads: 32 kv_heads: 8
                    vocab_size: 128256 sequence_length: 4096 }
      inventory {
        hosts { count: 2 devices { kind: 'h100-sxm' count: 8 } network { bytes_per_second: 2e11 } }
        hosts { devices { kind: 'a100-sxm-80gb' count: 7 } network { bytes_per_second: 1e11 } }
      })");
  const v1::PartitionResponse response = MustPartition(PerPart(request));
  EXPECT_LE(response.objective(), MustPartition(request).objective());
  std::set<int> used;
  for (const v1::Part& part : response.parts()) {
    EXPECT_LE(part.memory().peak_bytes(), part.memory().capacity_bytes());
    for (const int device : part.devices()) EXPECT_TRUE(used.insert(device).second);
  }
}

v1::PartitionRequest BranchyRequest() {
  return PerPart(InferenceRequest(BranchyGraph(100, 3, 2), OneHost(7, int64_t{1} << 50, 1e9), 3));
}

TEST(PerPartTest, TheOrderOfTheRequestDoesNotMatter) {
  v1::PartitionRequest request = BranchyRequest();
  const std::string first = MustPartition(request).SerializeAsString();
  Random(1).Shuffle(*request.mutable_graph()->mutable_nodes());
  EXPECT_EQ(MustPartition(request).SerializeAsString(), first);
}

TEST(PerPartTest, ACancelAtAnyMomentNeverChangesTheAnswer) {
  const v1::PartitionRequest request = BranchyRequest();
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

}  // namespace
}  // namespace shardplan
