#include "tests/testing/refusals.h"

#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "gtest/gtest.h"
#include "tests/partition/plans.h"
#include "tests/partition/random_requests.h"
#include "tests/testing/graphs.h"
#include "tests/testing/text_proto.h"

namespace shardplan {
namespace {

v1::Graph WeightedChain(const std::vector<int64_t>& weight_bytes) {
  v1::Graph graph = ChainGraph(std::vector<double>(weight_bytes.size(), 1));
  for (int index = 0; index < graph.nodes_size(); ++index) {
    AddWeight(graph, *graph.mutable_nodes(index), "w" + std::to_string(index), weight_bytes[index]);
  }
  return graph;
}

std::string Fact(const absl::Status& status, const std::string& key) {
  return DetailsOf(status).metadata[key];
}

TEST(RefusalsTest, NamesANodeThatFitsNoDevice) {
  const absl::Status status =
      Partition(InferenceRequest(WeightedChain({10, 130}), OneHost(4, 100))).status();
  ExpectNoPlan(status, R"(node "n1" needs at least 130 B)");
  EXPECT_EQ(Fact(status, "bytes_short"), "30");
}

TEST(RefusalsTest, SaysHowMuchTheClusterLacks) {
  const absl::Status status =
      Partition(InferenceRequest(WeightedChain({90, 90, 90}), OneHost(2, 100))).status();
  ExpectNoPlan(status, "70 bytes short");
  EXPECT_EQ(Fact(status, "devices_needed"), "3");
  EXPECT_EQ(Fact(status, "bytes_short_per_device"), "80");
}

TEST(RefusalsTest, SaysWhatWouldFitWhenOnlyThePackingFails) {
  const absl::Status status =
      Partition(InferenceRequest(WeightedChain({60, 60, 60}), OneHost(2, 100))).status();
  ExpectNoPlan(status, "would fit with 20 B");
}

TEST(RefusalsTest, TheMemoryThatARefusalAsksForIsEnough) {
  int checked = 0;
  for (int seed = 0; seed < 600; ++seed) {
    v1::PartitionRequest request =
        RandomRequest({.training = seed % 2 == 0, .max_nodes = 12}, seed);
    int64_t extra = 0;
    if (!absl::SimpleAtoi(Fact(Partition(request).status(), "bytes_short_per_device"), &extra))
      continue;
    ++checked;
    for (v1::Device& device : *request.mutable_inventory()->mutable_hosts(0)->mutable_devices()) {
      device.set_memory_bytes(device.memory_bytes() + extra);
    }
    EXPECT_EQ(Partition(request).status(), absl::OkStatus()) << seed;
  }
  EXPECT_GT(checked, 30);
}

TEST(RefusalsTest, GivingUpIsNotReportedAsNoPlan) {
  // Packing 59 unconnected nodes of 2 bytes into 7 devices of 17 is impossible, as each holds 8,
  // but no total shows that, and there are 2^59 cuts.
  v1::Graph graph;
  for (int index = 0; index < 59; ++index) {
    AddWeight(graph, AddProfiled(graph, "n" + std::to_string(index), 1),
              "w" + std::to_string(index), 2);
  }
  const absl::Status status = Partition(InferenceRequest(graph, OneHost(7, 17))).status();
  ExpectRefusal(status, absl::StatusCode::kResourceExhausted, "", "one may exist");
  EXPECT_EQ(DetailsOf(status).reason, "SEARCH_BUDGET_EXHAUSTED");
}

TEST(RefusalsTest, CountsThatCannotBeMet) {
  ExpectNoPlan(Partition(InferenceRequest(ChainGraph({1, 1}), OneHost(4), 3)).status(),
               "2 parts at most");
  ExpectNoPlan(Partition(InferenceRequest(ChainGraph({1, 1, 1}), OneHost(2), 3)).status(),
               "need 3 devices");
  ExpectNoPlan(
      Partition(InferenceRequest(ChainGraph({1}), With(OneHost(1), "unavailable_devices: 0")))
          .status(),
      "unavailable_devices");
}

TEST(RefusalsTest, BadSettingsAreRefusedByField) {
  const auto refusal = [](const char* text) {
    return Partition(With(TrainingRequest(ChainGraph({1, 1}), OneHost(2), 0), text)).status();
  };
  ExpectInvalid(refusal("training { micro_batches: -1 }"), "training.micro_batches", "is -1");
  ExpectInvalid(refusal("training { micro_batch_size: 2 }"), "training.micro_batch_size",
                "transformer");
  ExpectInvalid(Partition(With(InferenceRequest(ChainGraph({1}), OneHost(1)),
                               "inference { micro_batch_size: 2 }"))
                    .status(),
                "inference.micro_batch_size", "transformer");
  ExpectInvalid(refusal("training { schedule: 9 }"), "training.schedule", "GPIPE");
  ExpectInvalid(refusal("training { recompute: 9 }"), "training.recompute", "FULL");
  ExpectInvalid(refusal("training { optimizer { state_bytes: nan } }"),
                "training.optimizer.state_bytes", "nan");
  ExpectInvalid(refusal("throughput { parts: 2000000000 }"), "throughput.parts", "4096");
  ExpectInvalid(Partition({}).status(), "graph", "required");
}

TEST(RefusalsTest, AFigureIsRequiredOnlyWhereTheCallNeedsIt) {
  v1::PartitionRequest request = InferenceRequest(ChainGraph({1, 1}), OneHost(2));
  request.mutable_inventory()->mutable_hosts(0)->mutable_devices(0)->clear_link();
  EXPECT_EQ(MustPartition(request).objective(), 1);
  request.mutable_graph()->mutable_tensors(0)->set_bytes(1);
  ExpectInvalid(Partition(request).status(), "inventory.hosts[0].devices[0].link", "transfers");
  request.mutable_graph()->mutable_nodes(1)->clear_profiles();
  request.mutable_graph()->mutable_nodes(1)->set_flops(1);
  ExpectInvalid(Partition(request).status(), "inventory.hosts[0].devices[0].flops_per_second",
                "n1");
}

}  // namespace
}  // namespace shardplan
