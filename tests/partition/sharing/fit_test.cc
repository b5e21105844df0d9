// The fit goal, with the cases of Glow's partitioner and those on which it fails.
#include <set>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "core/base/errors.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/partition/plans.h"
#include "tests/testing/graphs.h"

namespace shardplan {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

// Builds graphs without profiles, whose tensors are named after their nodes.
class Builder {
 public:
  std::string Input(const std::string& name, int64_t bytes) {
    return Add(name, bytes, v1::Tensor::INPUT);
  }
  std::string Weight(const std::string& name, int64_t bytes) {
    return Add(name, bytes, v1::Tensor::CONSTANT);
  }
  std::string Op(const std::string& op, const std::string& name,
                 const std::vector<std::string>& inputs, int64_t bytes) {
    v1::Node& node = *graph_.add_nodes();
    node.set_name(name);
    node.set_op(op);
    node.mutable_inputs()->Assign(inputs.begin(), inputs.end());
    node.add_outputs(Add(name, bytes, v1::Tensor::ACTIVATION));
    return name;
  }
  std::string Dense(const std::string& name, const std::string& input, int64_t in, int64_t out) {
    const std::string product =
        Op("FC", name, {input, Weight(name + ".w", 4 * in * out), Weight(name + ".b", 4 * out)},
           4 * out);
    return Op("Sigmoid", name + ".sigmoid", {product}, 4 * out);
  }
  std::string Branch(const std::string& side, const std::string& input) {
    return Dense(side + "_fc2", Dense(side + "_fc1", input, 16, 16), 16, 8);
  }
  const v1::Graph& graph() const { return graph_; }

 private:
  std::string Add(const std::string& name, int64_t bytes, v1::Tensor::Kind kind) {
    v1::Tensor& tensor = *graph_.add_tensors();
    tensor.set_name(name);
    tensor.set_bytes(bytes);
    tensor.set_kind(kind);
    return name;
  }

  v1::Graph graph_;
};

// Devices have only their memory: the goal needs no rates and no links.
v1::PartitionRequest FitRequest(const v1::Graph& graph, const std::vector<int64_t>& memories) {
  v1::PartitionRequest request;
  *request.mutable_graph() = graph;
  v1::Host& host = *request.mutable_inventory()->add_hosts();
  for (const int64_t bytes : memories) {
    v1::Device& device = *host.add_devices();
    device.set_kind("gpu");
    device.set_memory_bytes(bytes);
  }
  request.mutable_inference();
  request.mutable_fit();
  return request;
}

v1::Graph WeighedChain(const std::vector<int64_t>& weights, int64_t activation_bytes = 0) {
  Builder builder;
  std::string value = builder.Input("x", activation_bytes);
  for (size_t index = 0; index < weights.size(); ++index) {
    value = builder.Op("FC", absl::StrCat("n", index),
                       {value, builder.Weight(absl::StrCat("w", index), weights[index])},
                       activation_bytes);
  }
  return builder.graph();
}

int DeviceCount(const v1::PartitionResponse& response) {
  const std::vector<int> devices = PartDevices(response);
  return static_cast<int>(std::set(devices.begin(), devices.end()).size());
}

v1::Graph TwoTowers() {
  Builder builder;
  const std::string left = builder.Branch("left", builder.Input("x", 64));
  builder.Op("Mul", "mul", {left, builder.Branch("right", builder.Input("y", 64))}, 32);
  return builder.graph();
}

TEST(FitTest, AStemAndTwoBranchesNeedOneDeviceFewerThanGlowUses) {
  Builder builder;
  const std::string stem = builder.Dense("stem", builder.Input("x", 128), 32, 16);
  const std::string left = builder.Branch("left", stem);
  builder.Op("Mul", "mul", {left, builder.Branch("right", stem)}, 32);
  const v1::PartitionResponse response =
      MustPartition(FitRequest(builder.graph(), {3072, 3072, 3072}));
  EXPECT_EQ(DeviceCount(response), 2);
  EXPECT_EQ(response.devices_lower_bound(), 2);
  EXPECT_EQ(response.lower_bound(), response.objective());
  EXPECT_EQ(response.objective(), response.cut_bytes());
}

TEST(FitTest, SaturatesWithWholeCopies) {
  v1::PartitionRequest request = FitRequest(TwoTowers(), {2048, 2048, 2048, 100, 4096, 2048});
  request.mutable_fit()->set_saturate(true);
  const v1::PartitionResponse alone = MustPartition(request);
  EXPECT_THAT(alone.parts(0).devices(), ElementsAre(4));

  request.mutable_inventory()->mutable_hosts(0)->mutable_devices(4)->set_memory_bytes(2100);
  const v1::PartitionResponse response = MustPartition(request);
  ASSERT_EQ(response.parts_size(), 2);
  std::set<int> devices;
  for (const v1::Part& part : response.parts())
    devices.insert(part.devices().begin(), part.devices().end());
  EXPECT_EQ(devices.size(), 4);
  EXPECT_FALSE(devices.contains(3));
  EXPECT_EQ(response.cut_bytes(), 32);
}

TEST(FitTest, RefusesWhatOneDeviceCannotHold) {
  const absl::Status status = Partition(FitRequest(TwoTowers(), {2048})).status();
  EXPECT_EQ(DetailsOf(status).reason, "OUT_OF_MEMORY");
  EXPECT_EQ(DetailsOf(status).metadata.at("devices_needed"), "2");

  Builder builder;
  builder.Op("MatMul", "product", {builder.Input("a", 80), builder.Input("b", 640)}, 128);
  EXPECT_EQ(DetailsOf(Partition(FitRequest(builder.graph(), {500, 500, 500})).status()).reason,
            "NODE_TOO_LARGE");
}

TEST(FitTest, OperatorListsDecideWhateverTheNames) {
  for (const std::string name : {"sub", "a"}) {
    Builder builder;
    const std::vector<std::string> inputs = {builder.Input("x", 64), builder.Input("y", 64)};
    const std::string difference = builder.Op("Sub", name, inputs, 64);
    const std::string sum =
        builder.Op("Add", "add", {difference, builder.Op("Mul", "mul", inputs, 64)}, 64);
    builder.Op("Sub", "sub1", {sum, builder.Input("z", 64)}, 64);
    v1::PartitionRequest request = FitRequest(builder.graph(), {3072, 3072, 3072});
    v1::Host& host = *request.mutable_inventory()->mutable_hosts(0);
    for (const int device : {0, 1, 2})
      host.mutable_devices(device)->add_unsupported_ops(device < 2 ? "Mul" : "Sub");
    const v1::PartitionResponse response = MustPartition(request);
    EXPECT_THAT(PartDevices(response), ElementsAre(2, 0));
    EXPECT_EQ(response.cut_bytes(), 64);
  }
}

TEST(FitTest, ValidatesTheCallersParts) {
  v1::PartitionRequest request = FitRequest(WeighedChain({6, 14, 6}), {16, 16});
  AddFixedPart(request, {"n0", "n2"});
  AddFixedPart(request, {"n1"});
  EXPECT_THAT(Partition(request).status().message(), HasSubstr("forms a cycle"));

  request.clear_fixed_parts();
  AddFixedPart(request, {"n0"}, {0});
  AddFixedPart(request, {"n1"}, {0});
  AddFixedPart(request, {"n2"}, {1});
  const absl::Status status = Partition(request).status();
  EXPECT_EQ(DetailsOf(status).reason, "OUT_OF_MEMORY");
  EXPECT_THAT(status.message(),
              HasSubstr("(4 bytes) more memory on each device; its tightest is device 0"));
}

TEST(FitTest, BranchesThatShareAWeightHoldItOnce) {
  Builder builder;
  const std::vector<std::string> shared = {builder.Input("x", 64), builder.Weight("w", 1024),
                                           builder.Weight("b", 64)};
  const std::string left =
      builder.Dense("left_fc2", builder.Op("FC", "left_fc1", shared, 64), 16, 8);
  const std::string right =
      builder.Dense("right_fc2", builder.Op("FC", "right_fc1", shared, 64), 16, 8);
  builder.Op("Mul", "mul", {left, right}, 32);
  const v1::PartitionResponse response = MustPartition(FitRequest(builder.graph(), {2600, 2600}));
  ASSERT_EQ(response.parts_size(), 1);
  EXPECT_EQ(response.parts(0).memory().parameter_bytes(), 1088 + 2 * 544);
}

TEST(FitTest, SpreadsEmbeddingTablesAroundADensePart) {
  Builder builder;
  std::vector<std::string> pooled;
  for (int table = 0; table < 5; ++table) {
    const std::string name = absl::StrCat("table", table);
    pooled.push_back(builder.Op(
        "Lookup", name,
        {builder.Weight(name + ".w", 160'000 * (table + 1)), builder.Input(name + ".ids", 30'848)},
        2048 * (table + 1)));
  }
  std::string value = builder.Op("Concat", "concat", pooled, 30'720);
  for (int layer = 0; layer < 4; ++layer)
    value = builder.Dense(absl::StrCat("fc", layer), value, 240, 240);
  const v1::PartitionResponse response =
      MustPartition(FitRequest(builder.graph(), std::vector<int64_t>(5, 1'250'000)));
  EXPECT_EQ(DeviceCount(response), 3);
  EXPECT_EQ(response.devices_lower_bound(), 3);
}

TEST(FitTest, CountsActivations) {
  const v1::PartitionResponse response =
      MustPartition(FitRequest(WeighedChain({400, 400, 400, 400}, 100), {900, 900, 900, 900}));
  EXPECT_EQ(DeviceCount(response), 4);

  Builder builder;
  builder.Op("Sum", "sum", {builder.Op("Tile", "wide", {builder.Input("x", 1)}, 1000)}, 1);
  EXPECT_THAT(PartDevices(MustPartition(FitRequest(builder.graph(), {500, 1002}))), ElementsAre(1));
}

TEST(FitTest, GivesADeviceSeveralParts) {
  const v1::PartitionResponse response =
      MustPartition(FitRequest(WeighedChain({6, 14, 6}), {16, 16}));
  const std::vector<int> devices = PartDevices(response);
  ASSERT_EQ(devices.size(), 3);
  EXPECT_EQ(devices[0], devices[2]);
  EXPECT_EQ(response.parts(0).memory().peak_bytes(), 12);
  EXPECT_EQ(DeviceCount(MustPartition(FitRequest(WeighedChain({4, 4, 6, 6}), {10, 10}))), 2);
}

TEST(FitTest, PacksLongChainsThatFitOnlyOutOfOrder) {
  std::vector<int64_t> weights(20, 400);
  weights.resize(40, 600);
  const v1::PartitionResponse response =
      MustPartition(FitRequest(WeighedChain(weights), std::vector<int64_t>(30, 1000)));
  EXPECT_EQ(DeviceCount(response), 20);
}

TEST(FitTest, KnowsEachDevicesOwnSize) {
  const v1::PartitionResponse response = MustPartition(FitRequest(WeighedChain({3, 14}), {16, 4}));
  EXPECT_THAT(PartDevices(response), ElementsAre(1, 0));
  EXPECT_TRUE(
      absl::IsFailedPrecondition(Partition(FitRequest(WeighedChain({5, 14}), {16, 4})).status()));
}

TEST(FitTest, ComesBackToAnAcceleratorAfterEachOperatorThatItLacks) {
  v1::Graph graph = WeighedChain(std::vector<int64_t>(300, 1000), 1);
  for (int index = 2; index < 300; index += 3) {
    graph.mutable_nodes(index)->set_op("Rare");
    graph.mutable_nodes(index)->mutable_inputs()->RemoveLast();
  }
  v1::PartitionRequest request = FitRequest(graph, {500, 51'000, 51'000, 51'000, 51'000, 51'000});
  for (int device = 1; device <= 5; ++device)
    request.mutable_inventory()->mutable_hosts(0)->mutable_devices(device)->add_unsupported_ops(
        "Rare");
  const v1::PartitionResponse response = MustPartition(request);
  EXPECT_EQ(DeviceCount(response), 5);
  EXPECT_EQ(response.parts_size(), 200);
}

TEST(FitTest, ColocatedNodesShareADeviceButNeedNotShareAPart) {
  v1::Graph graph = WeighedChain({5, 10, 10, 5});
  for (const int index : {0, 3}) graph.mutable_nodes(index)->set_colocation("ends");
  const std::vector<int> devices = PartDevices(MustPartition(FitRequest(graph, {10, 10, 10})));
  ASSERT_EQ(devices.size(), 4);
  EXPECT_EQ(devices[0], devices[3]);
}

TEST(FitTest, OnePlanFitsEveryVariant) {
  v1::PartitionRequest request =
      FitRequest(WeighedChain({400, 400, 400, 400}, 10), {1000, 1000, 1000, 1000});
  EXPECT_EQ(DeviceCount(MustPartition(request)), 2);
  *request.add_variants() = WeighedChain({400, 400, 400, 400}, 200);
  const v1::PartitionResponse response = MustPartition(request);
  EXPECT_EQ(DeviceCount(response), 4);
  EXPECT_EQ(response.parts(1).memory().peak_bytes(), 800);
  EXPECT_EQ(response.cut_bytes(), 30);
}

TEST(FitTest, ErrorsNameTheVariant) {
  v1::PartitionRequest request = FitRequest(WeighedChain({1, 1}), {10});
  *request.add_variants() = WeighedChain({2, 2});
  *request.add_variants() = WeighedChain({2, 2});
  request.mutable_variants(1)->mutable_nodes(1)->set_op("Other");
  EXPECT_EQ(DetailsOf(Partition(request).status()).field, "variants[1].nodes[1]");
  request.mutable_variants(1)->mutable_nodes(1)->add_inputs("missing");
  EXPECT_THAT(Partition(request).status().message(),
              testing::StartsWith("variants[1].nodes[1].inputs"));
  request.mutable_latency();
  EXPECT_EQ(DetailsOf(Partition(request).status()).field, "variants");
}

TEST(FitTest, ItsPartsCanBeSentBack) {
  v1::PartitionRequest request = FitRequest(WeighedChain({6, 14, 6}, 0), {16, 16, 16, 16});
  request.mutable_fit()->set_saturate(true);
  request.set_include_dot(true);
  const v1::PartitionResponse response = MustPartition(request);
  EXPECT_THAT(response.dot(), HasSubstr("part1 -> part2"));
  EXPECT_THAT(response.parts(1).devices(), testing::SizeIs(2));
  *request.mutable_fixed_parts() = response.parts();
  EXPECT_EQ(MustPartition(request).provenance().fingerprint(), response.provenance().fingerprint());
}

}  // namespace
}  // namespace shardplan
