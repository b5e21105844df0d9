// The latency goal, with the cases on which MindSpore Lite's subgraph split falls short.
#include <algorithm>
#include <map>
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

using testing::UnorderedElementsAre;

v1::PartitionRequest LatencyRequest(const v1::Graph& graph, const v1::Inventory& inventory) {
  v1::PartitionRequest request = InferenceRequest(graph, inventory);
  request.mutable_latency();
  return request;
}

// Branches of one node each, from a free stem to a free join.
v1::Graph Fan(const std::vector<double>& seconds, int64_t bytes = 0) {
  v1::Graph graph;
  AddProfiled(graph, "stem", 0, {}, bytes);
  std::vector<std::string> names;
  names.reserve(seconds.size());
  for (const double own : seconds) {
    names.push_back(
        AddProfiled(graph, absl::StrCat("b", names.size()), own, {"stem"}, bytes).name());
  }
  AddProfiled(graph, "join", 0, names);
  return graph;
}

// Runs the parts as the API describes, from the request's own figures.
double Replay(const v1::PartitionRequest& request, const v1::PartitionResponse& response) {
  const double rate = request.inventory().hosts(0).devices(0).link().bytes_per_second();
  std::map<std::string, const v1::Node*> nodes;
  std::map<std::string, double> seconds;
  std::map<std::string, int> writers;
  std::map<std::string, std::set<int>> devices;
  for (const v1::Node& node : request.graph().nodes()) nodes[node.name()] = &node;
  for (const v1::Tensor& tensor : request.graph().tensors())
    seconds[tensor.name()] = static_cast<double>(tensor.bytes()) / rate;
  for (const v1::Part& part : response.parts()) {
    for (const std::string& name : part.nodes()) {
      for (const std::string& input : nodes[name]->inputs()) devices[input].insert(part.devices(0));
    }
  }
  std::vector<double> ends;
  std::map<int, double> free_at;
  std::set<std::pair<std::string, int>> present;
  for (const v1::Part& part : response.parts()) {
    const int device = part.devices(0);
    double start = free_at[device];
    double length = 0;
    for (const std::string& name : part.nodes()) {
      length += nodes[name]->profiles().at("gpu").forward_seconds();
      for (const std::string& input : nodes[name]->inputs()) {
        if (writers.at(input) < std::ssize(ends)) start = std::max(start, ends[writers.at(input)]);
        if (present.emplace(input, device).second) length += seconds[input];
      }
      for (const std::string& output : nodes[name]->outputs()) {
        writers[output] = static_cast<int>(ends.size());
        present.emplace(output, device);
        if (devices[output].size() > devices[output].count(device)) length += seconds[output];
      }
    }
    EXPECT_NEAR(part.start_seconds(), start, 1e-9 * start);
    ends.push_back(free_at[device] = start + length);
  }
  return std::ranges::max(ends);
}

TEST(LatencyTest, BalancesUnequalBranches) {
  const v1::PartitionResponse response =
      MustPartition(LatencyRequest(Fan({100, 60, 50}), OneHost(2)));
  EXPECT_EQ(response.latency_seconds(), 110);
  EXPECT_EQ(response.objective(), 110);
  EXPECT_EQ(response.lower_bound(), 110);
  EXPECT_EQ(MustPartition(LatencyRequest(Fan({1000, 40}), OneHost(2))).objective(), 1000);
}

TEST(LatencyTest, UsesAnyNumberOfDevices) {
  EXPECT_EQ(MustPartition(LatencyRequest(Fan({1, 1, 1, 1}), OneHost(4))).objective(), 1);
  EXPECT_EQ(MustPartition(LatencyRequest(Fan(std::vector<double>(40, 1)), OneHost(8))).objective(),
            5);
}

TEST(LatencyTest, LeavesASlowDeviceIdle) {
  v1::PartitionRequest request = LatencyRequest(Fan({1, 1}), OneHost(1));
  v1::Host& host = *request.mutable_inventory()->mutable_hosts(0);
  *host.add_devices() = host.devices(0);
  host.mutable_devices(0)->set_kind("cpu");
  for (v1::Node& node : *request.mutable_graph()->mutable_nodes()) {
    (*node.mutable_profiles())["cpu"].set_forward_seconds(
        10 * node.profiles().at("gpu").forward_seconds());
  }
  const v1::PartitionResponse response = MustPartition(request);
  EXPECT_EQ(response.objective(), 2);
  EXPECT_THAT(PartDevices(response), UnorderedElementsAre(1));
}

TEST(LatencyTest, SplitsOnlyWhereThatPaysForTheTransfers) {
  EXPECT_EQ(MustPartition(LatencyRequest(Fan({3, 3}, 2), OneHost(2))).parts_size(), 1);
  EXPECT_EQ(MustPartition(LatencyRequest(Fan({30, 30}, 2), OneHost(2))).objective(), 36);
}

TEST(LatencyTest, RunsSeparateTowersSideBySide) {
  v1::Graph graph;
  for (const std::string tower : {"a", "b"}) {
    AddProfiled(graph, tower + "0", 1, {}, 100);
    for (int level = 1; level < 30; ++level)
      AddProfiled(graph, absl::StrCat(tower, level), 1, {absl::StrCat(tower, level - 1)}, 100);
  }
  const v1::PartitionResponse response = MustPartition(LatencyRequest(graph, OneHost(2)));
  EXPECT_EQ(response.objective(), 30);
  EXPECT_THAT(PartSizes(response), UnorderedElementsAre(30, 30));
}

TEST(LatencyTest, SplitsEveryOneOfManyBlocks) {
  v1::Graph graph;
  std::string last = AddProfiled(graph, "stem", 0).name();
  for (int block = 0; block < 32; ++block) {
    const std::string name = absl::StrCat("block", block);
    AddProfiled(graph, name + ".left", 1, {last});
    AddProfiled(graph, name + ".right", 1, {last});
    last = AddProfiled(graph, name, 0, {name + ".left", name + ".right"}).name();
  }
  EXPECT_EQ(MustPartition(LatencyRequest(graph, OneHost(2))).objective(), 32);
}

TEST(LatencyTest, CutsAChainThatNoDeviceHolds) {
  v1::Graph graph = ChainGraph(std::vector<double>(100, 1), 5);
  graph.mutable_tensors(44)->set_bytes(1);
  for (v1::Node& node : *graph.mutable_nodes())
    node.mutable_profiles()->at("gpu").set_memory_bytes(1);
  const v1::PartitionResponse response = MustPartition(LatencyRequest(graph, OneHost(4, 60)));
  EXPECT_THAT(PartSizes(response), testing::ElementsAre(45, 55));
  EXPECT_EQ(response.objective(), 102);
  EXPECT_EQ(response.lower_bound(), 102);
}

TEST(LatencyTest, SharesOutACpusCores) {
  v1::Graph graph = Fan({6, 2});
  graph.mutable_nodes(0)->mutable_profiles()->at("gpu").set_forward_seconds(1);
  v1::PartitionRequest request = LatencyRequest(graph, OneHost(1));
  v1::Device& cpu = *request.mutable_inventory()->mutable_hosts(0)->mutable_devices(0);
  cpu.set_cores(4);
  cpu.set_parallel_share(0.5);
  const v1::PartitionResponse response = MustPartition(request);
  std::map<std::string, int> threads;
  for (const v1::Part& part : response.parts()) {
    for (const std::string& node : part.nodes()) threads[node] = part.threads();
  }
  EXPECT_EQ(threads["stem"], 4);
  EXPECT_EQ(threads["b0"], 3);
  EXPECT_EQ(threads["b1"], 1);
  EXPECT_DOUBLE_EQ(response.objective(), 1 + 6 * (0.5 + 0.5 / 3) / (0.5 + 0.5 / 4));

  *request.mutable_fixed_parts() = response.parts();
  EXPECT_EQ(MustPartition(request).provenance().fingerprint(), response.provenance().fingerprint());
}

TEST(LatencyTest, SharesOutCoresOnALargeGraph) {
  v1::PartitionRequest request = LatencyRequest(BranchyGraph(120, 4, 1), OneHost(1));
  const double in_turn = MustPartition(request).objective();
  request.mutable_inventory()->mutable_hosts(0)->mutable_devices(0)->set_cores(16);
  const v1::PartitionResponse response = MustPartition(request);
  EXPECT_LT(response.objective(), 0.8 * in_turn);
  for (const v1::Part& part : response.parts()) {
    int busy = 0;
    for (const v1::Part& other : response.parts()) {
      const double end = other.start_seconds() + other.compute_seconds();
      if (other.start_seconds() <= part.start_seconds() && part.start_seconds() < end)
        busy += other.threads();
    }
    EXPECT_LE(busy, 16);
  }
}

TEST(LatencyTest, PlansReplayToTheirLatencyAndBeatOneDevice) {
  for (int seed = 0; seed < 6; ++seed) {
    const v1::Graph graph = BranchyGraph(25 + 3 * seed, 2 + seed, seed);
    const double rate = seed % 2 == 0 ? 1e9 : 1e12;
    const v1::PartitionRequest request = LatencyRequest(graph, OneHost(3, int64_t{1} << 50, rate));
    const v1::PartitionResponse response = MustPartition(request);
    EXPECT_NEAR(Replay(request, response), response.objective(), 1e-9 * response.objective());
    EXPECT_LE(response.objective(),
              MustPartition(LatencyRequest(graph, OneHost(1))).objective() * (1 + 1e-12));
  }
}

TEST(LatencyTest, NeedsInference) {
  v1::PartitionRequest request = LatencyRequest(Fan({1}), OneHost(1));
  request.clear_inference();
  EXPECT_EQ(DetailsOf(Partition(request).status()).field, "inference");
}

}  // namespace
}  // namespace shardplan
