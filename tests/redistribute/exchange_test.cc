#include <algorithm>
#include <map>
#include <string>

#include "absl/strings/str_cat.h"
#include "core/planner.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/redistribute/plans.h"
#include "tests/testing/moves.h"
#include "tests/testing/refusals.h"
#include "tests/testing/text_proto.h"

namespace shardplan {
namespace {

using testing::ElementsAre;
using testing::Pair;

constexpr int kCheckpoint = -1;

// Elements, over all tensors.
std::map<int, int64_t> SentBy(const v1::RedistributeResponse& response) {
  std::map<int, int64_t> sent;
  for (const v1::TensorPlan& plan : response.plans()) {
    for (const v1::Step& step : plan.steps()) {
      for (const v1::Transfer& transfer : step.transfers()) {
        int64_t elements = plan.tensors_size();
        for (const int64_t size : transfer.sizes()) elements *= size;
        sent[transfer.has_sender() ? transfer.sender() : kCheckpoint] += elements;
      }
    }
  }
  return sent;
}

void AddTensor(v1::Move move, v1::RedistributeRequest& request) {
  move.set_name(absl::StrCat("t", request.tensors_size()));
  *request.add_tensors() = move;
}

TEST(ExchangeTest, ReplicasShareTheSendingOfOneBox) {
  v1::RedistributeRequest request = MoveOne({30, 10}, {{"a", 3}}, {}, {});
  *request.mutable_target_mesh() = MeshOf({}, 3);
  EXPECT_THAT(SentBy(Planned(request)), ElementsAre(Pair(0, 100), Pair(1, 100), Pair(2, 100)));
}

TEST(ExchangeTest, TensorsTooSmallToCutTakeTurns) {
  v1::RedistributeRequest request = MoveOne({100}, {{"a", 4}}, {}, {});
  request.clear_inventory();
  *request.mutable_target_mesh() = MeshOf({}, 4);
  for (const int length : {101, 102, 103}) {
    AddTensor(MoveOne({length}, {}, {}, {}).tensors(0), request);
  }
  const v1::RedistributeResponse response = Planned(request);
  EXPECT_EQ(response.plans(0).steps(0).transfers_size(), 1);
  EXPECT_EQ(SentBy(response).size(), 4);
}

TEST(ExchangeTest, AnExchangeThatLostToCollectivesLoadsNoSender) {
  // Devices 0 and 8 gather the first tensor. Then 0 to 7 send the second to the other host.
  v1::RedistributeRequest request = MoveOne({4096, 4096}, {{"h", 2}, {"d", 8}}, {"h"}, {});
  *request.mutable_inventory() = HostsOfEight(16);
  *request.mutable_tensors(0) =
      With(request.tensors(0), "source { at { axis: 'd' } } target { at { axis: 'd' } }");
  AddTensor(With(MoveOne({1024, 4096}, {}, {}, {"d"}).tensors(0),
                 "source { at { axis: 'h' } } target { at { axis: 'h' index: 1 } }"),
            request);
  const absl::StatusOr<v1::RedistributeResponse> response = Redistribute(request);
  ASSERT_TRUE(response.ok()) << response.status();
  EXPECT_EQ(response->plans(0).steps(0).kind(), v1::Step::ALL_GATHER);
  EXPECT_THAT(SentBy(*response), testing::Each(Pair(testing::Lt(8), 1024 * 4096 / 8)));
}

TEST(ExchangeTest, EachByteEntersAHostOnce) {
  v1::RedistributeRequest request = MoveOne({32, 8}, {{"f", 16}}, {"f"}, {"", "t"});
  *request.mutable_target_mesh() = MeshOf({{"d", 8}, {"t", 2}}, 16);
  *request.mutable_inventory() = HostsOfEight(32);
  const v1::TensorPlan plan = Executed(request);
  EXPECT_EQ(KindsOf(plan), "EXCHANGE EXCHANGE");
  EXPECT_EQ(plan.cost().cross_host_bytes(), 2 * 512);
  EXPECT_EQ(plan.cost().received_bytes(), plan.cost().floor_bytes());
}

TEST(ExchangeTest, ReceiversRelieveTooFewSenders) {
  // Half the devices hold nothing, because the last dimension has only two shards' worth.
  const v1::RedistributeRequest request =
      MoveOne({24, 24, 2}, {{"a", 4}, {"b", 6}}, {"b", "", "a"}, {"", "b"});
  const v1::TensorPlan plan = Executed(request);
  EXPECT_EQ(KindsOf(plan), "EXCHANGE EXCHANGE");
  EXPECT_LT(plan.cost().received_bytes(), Planned(ByCollectives(request)).cost().received_bytes());
}

TEST(ExchangeTest, ServingShardsShareKeyValueHeads) {
  // Four query heads, and two each of keys and values, on four devices.
  v1::RedistributeRequest request = MoveOne({16}, {}, {}, {});
  *request.mutable_target_mesh() = MeshOf({{"t", 4}}, 1);
  *request.mutable_tensors(0)->mutable_target() =
      FromText<v1::Layout>("dims { axes: 't' segments: [8, 4, 4] unit: 2 }");
  request.add_for_devices(2);
  const v1::RedistributeResponse response = Planned(request);
  std::vector<int64_t> offsets;
  for (const v1::Transfer& transfer : response.plans(0).steps(0).transfers()) {
    offsets.push_back(transfer.offsets(0));
  }
  EXPECT_THAT(offsets, ElementsAre(2, 8, 12));
}

TEST(ExchangeTest, LikeTensorsShareAPlanAndStagesMoveTogether) {
  v1::RedistributeRequest request = MoveOne({8}, {{"p", 2}}, {}, {});
  *request.mutable_target_mesh() = MeshOf({{"p", 2}}, 2);
  const v1::Move move = request.tensors(0);
  request.clear_tensors();
  for (const int stage : {0, 1, 0, 1}) {
    const std::string at = absl::StrCat("{ at { axis: 'p' index: ", stage, " } }");
    AddTensor(With(move, absl::StrCat("source ", at, " target ", at)), request);
  }
  const v1::RedistributeResponse response = Planned(request);
  ExpectPlansWork(request, response);
  ASSERT_EQ(response.plans_size(), 2);
  EXPECT_THAT(response.plans(1).tensors(), ElementsAre("t1", "t3"));
  EXPECT_EQ(response.cost().received_bytes(), 32);
  EXPECT_DOUBLE_EQ(response.cost().seconds(), 32 / 1e11);
}

TEST(ExchangeTest, TheFingerprintFollowsTransfersThatAreNotListed) {
  v1::RedistributeRequest request = MoveOne({8}, {{"a", 4}}, {"a"}, {"a"});
  *request.mutable_target_mesh() = MeshOf({{"a", 4}}, 4);
  request.add_for_devices(0);
  const std::string first = Planned(request).provenance().fingerprint();
  request.mutable_target_mesh()->set_devices(3, 9);
  EXPECT_NE(Planned(request).provenance().fingerprint(), first);
}

// Two replicas of two shards, and a second tensor that every device holds.
v1::RedistributeRequest AfterLosing(const std::string& fields) {
  v1::RedistributeRequest request = MoveOne({8, 3}, {{"r", 2}, {"s", 2}}, {"s"}, {"s"});
  AddTensor(MoveOne({5}, {}, {}, {}).tensors(0), request);
  return With(request, fields);
}

TEST(LostDevicesTest, AReplacementCopiesASurvivingReplica) {
  const v1::RedistributeRequest request =
      AfterLosing("lost_devices: 1 fallback { read { bytes_per_second: 1e9 } }");
  EXPECT_EQ(Executed(request).steps(0).transfers(0).sender(), 3);
  EXPECT_FALSE(SentBy(Planned(request)).contains(kCheckpoint));
}

TEST(LostDevicesTest, ACheckpointOfTheSameStepFillsOnlyTheGap) {
  const v1::RedistributeRequest request = AfterLosing(
      "lost_devices: [1, 3] fallback { read { bytes_per_second: 1e3 } same_step: true }");
  EXPECT_NEAR(Executed(request).cost().seconds(), 24 / 1e3, 1e-6);
  EXPECT_EQ(SentBy(Planned(request))[kCheckpoint], 12);
}

TEST(LostDevicesTest, ACheckpointOfAnotherStepReloadsEveryTensor) {
  const v1::RedistributeRequest request =
      AfterLosing("lost_devices: [1, 3] fallback { read { bytes_per_second: 1e9 } }");
  Executed(request);
  EXPECT_EQ(SentBy(Planned(request))[kCheckpoint], 24 + 5);
}

TEST(LostDevicesTest, WithoutAFallbackTheRefusalNamesTheRegion) {
  const absl::Status status = Redistribute(AfterLosing("lost_devices: [1, 3]")).status();
  ExpectNoPlan(status, R"(region [4:8, 0:3] of tensor "t")");
  EXPECT_EQ(DetailsOf(status).metadata["region"], "[4:8, 0:3]");
}

TEST(LostDevicesTest, UnavailableDevicesAreLost) {
  v1::RedistributeRequest request = AfterLosing("inventory { unavailable_devices: [0, 3] }");
  ExpectInvalid(Redistribute(request).status(), "source_mesh", "needs device 0");
  *request.mutable_target_mesh() = MeshOf({{"s", 2}}, 4);
  Executed(request);
  EXPECT_THAT(SentBy(Planned(request)), ElementsAre(Pair(1, testing::_), Pair(2, testing::_)));
}

TEST(LostDevicesTest, TermsAreAddedOnTheSurvivorsAndALostTermIsLostData) {
  v1::RedistributeRequest request = AfterLosing("lost_devices: [0, 3]");
  *request.mutable_tensors(0)->mutable_source() = LayoutOf({}, "s");
  EXPECT_THAT(Executed(request).mesh().devices(), ElementsAre(2, 1));
  request.add_lost_devices(1);
  ExpectNoPlan(Redistribute(request).status(), "every term of region [0:8, 0:3]");
}

}  // namespace
}  // namespace shardplan
