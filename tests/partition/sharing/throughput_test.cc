// The throughput goal with several parts on a device.
#include <algorithm>
#include <string>
#include <vector>

#include "core/base/errors.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/partition/plans.h"
#include "tests/testing/graphs.h"
#include "tests/testing/random.h"

namespace shardplan {
namespace {

using testing::ElementsAre;

int MostPartsOnADevice(const v1::PartitionResponse& response) {
  const std::vector<int> devices = PartDevices(response);
  int64_t most = 0;
  for (const int device : devices) most = std::max(most, std::ranges::count(devices, device));
  return static_cast<int>(most);
}

// Layers of 1 s forward and 2 s backward, each keeping `saved_bytes` for a micro-batch.
v1::PartitionRequest Layers(int layers, int devices, int micro_batches, int64_t saved_bytes = 0) {
  v1::Graph graph = ChainGraph(std::vector<double>(layers, 1));
  for (v1::Node& node : *graph.mutable_nodes()) {
    AddWeight(graph, node, node.name() + ".weight", 0);
    node.set_saved_extra_bytes(saved_bytes);
  }
  v1::PartitionRequest request = TrainingRequest(graph, OneHost(devices), micro_batches);
  request.mutable_training()->set_recompute(v1::NONE);
  return request;
}

TEST(SharedThroughputTest, BeatsTheContiguousOptimum) {
  v1::PartitionRequest request = InferenceRequest(ChainGraph({3, 6, 3}), OneHost(2));
  EXPECT_EQ(MustPartition(request).objective(), 9);
  request.mutable_throughput()->set_max_parts_per_device(2);
  const v1::PartitionResponse response = MustPartition(request);
  EXPECT_EQ(response.bottleneck_seconds(), 6);
  EXPECT_EQ(response.lower_bound(), 6);
  EXPECT_THAT(PartDevices(response), ElementsAre(0, 1, 0));
}

TEST(SharedThroughputTest, ADevicePaysOnceForATensorThatTwoOfItsPartsRead) {
  v1::Graph graph;
  AddProfiled(graph, "a", 1, {}, 10);
  AddProfiled(graph, "b", 1, {"a"});
  AddProfiled(graph, "c", 1, {"a", "b"});
  AddProfiled(graph, "d", 1, {"a", "c"});
  v1::PartitionRequest request = InferenceRequest(graph, OneHost(2));
  request.mutable_throughput()->set_max_parts_per_device(2);
  int index = 0;
  for (const std::string node : {"a", "b", "c", "d"}) AddFixedPart(request, {node}, {index++ % 2});
  const v1::PartitionResponse response = MustPartition(request);
  EXPECT_EQ(response.objective(), 12);
  EXPECT_EQ(response.cut_bytes(), 30);
}

TEST(SharedThroughputTest, KeepsToTheLimitsOnLongerChains) {
  Random random(1);
  std::vector<double> seconds(24);
  for (double& each : seconds) each = random.Between(10, 99);
  v1::PartitionRequest request = InferenceRequest(ChainGraph(seconds), OneHost(6));
  const double contiguous = MustPartition(request).objective();
  for (const int limit : {2, 3}) {
    request.mutable_throughput()->set_max_parts_per_device(limit);
    const v1::PartitionResponse response = MustPartition(request);
    EXPECT_LE(MostPartsOnADevice(response), limit);
    EXPECT_LT(response.objective(), contiguous);
    EXPECT_LT(response.objective(), 1.03 * response.lower_bound());
  }
  request.mutable_throughput()->set_parts(11);
  EXPECT_EQ(MustPartition(request).parts_size(), 11);
}

TEST(SharedThroughputTest, InterleavingDividesTheBubble) {
  v1::PartitionRequest request = Layers(16, 4, 8);
  EXPECT_EQ(MustPartition(request).step_seconds(), 12 * (8 + 3));
  request.mutable_throughput()->set_max_parts_per_device(2);
  const v1::PartitionResponse response = MustPartition(request);
  EXPECT_EQ(response.step_seconds(), 12 * (8 + 1.5));
  EXPECT_EQ(response.training().schedule(), v1::INTERLEAVED);
  EXPECT_THAT(PartDevices(response), ElementsAre(0, 1, 2, 3, 0, 1, 2, 3));
  EXPECT_NEAR(response.lower_bound(), 12 * 8, 1e-6);
}

TEST(SharedThroughputTest, InterleavingKeepsMoreInFlight) {
  v1::PartitionRequest request = Layers(16, 4, 16, 1000);
  request.mutable_throughput()->set_max_parts_per_device(2);
  request.mutable_throughput()->set_parts(8);
  const v1::PartitionResponse response = MustPartition(request);
  // Eleven passes through two layers, and one layer's scratch space.
  EXPECT_EQ(response.parts(0).memory().peak_bytes(), 23'000);

  request.mutable_throughput()->clear_parts();
  *request.mutable_inventory() = OneHost(4, 17'000);
  const v1::PartitionResponse tight = MustPartition(request);
  EXPECT_EQ(tight.training().schedule(), v1::ONE_F_ONE_B);
  EXPECT_EQ(tight.parts_size(), 4);
}

TEST(SharedThroughputTest, ZeroBubbleFillsIdleTimeWithTheWeightsGradients) {
  v1::PartitionRequest request = Layers(16, 4, 8, 1000);
  request.mutable_training()->set_schedule(v1::ZERO_BUBBLE);
  const v1::PartitionResponse response = MustPartition(request);
  EXPECT_EQ(response.step_seconds(), 12 * 8 + 3 * 4);
  EXPECT_EQ(response.training().schedule(), v1::ZERO_BUBBLE);
  EXPECT_EQ(response.parts(3).memory().peak_bytes(), response.parts(0).memory().peak_bytes());
}

TEST(SharedThroughputTest, InterleavesOnlyWholeRoundsOfMicroBatches) {
  v1::PartitionRequest request = Layers(16, 4, 7);
  request.mutable_throughput()->set_max_parts_per_device(4);
  EXPECT_EQ(MostPartsOnADevice(MustPartition(request)), 1);
}

TEST(SharedThroughputTest, RefusesOptionsThatContradictEachOther) {
  v1::PartitionRequest request = Layers(4, 2, 4);
  const auto field = [&] { return DetailsOf(Partition(request).status()).field; };
  request.mutable_training()->set_schedule(v1::INTERLEAVED);
  EXPECT_EQ(field(), "throughput.max_parts_per_device");
  request.mutable_throughput()->set_max_parts_per_device(2);
  request.mutable_training()->set_schedule(v1::GPIPE);
  EXPECT_EQ(field(), "training.schedule");
  request.mutable_throughput()->set_replication(v1::Throughput::PER_PART);
  EXPECT_EQ(field(), "throughput.max_parts_per_device");
  request.mutable_fit();
  request.mutable_training()->set_schedule(v1::ZERO_BUBBLE);
  EXPECT_EQ(field(), "training.schedule");
}

}  // namespace
}  // namespace shardplan
