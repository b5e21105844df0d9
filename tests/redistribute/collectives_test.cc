#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/redistribute/plans.h"
#include "tests/testing/moves.h"
#include "tests/testing/random.h"
#include "tests/testing/refusals.h"
#include "tests/testing/text_proto.h"

namespace shardplan {
namespace {

using testing::ElementsAre;

TEST(CollectivesTest, MindSporesCasesRunAndMoveNoMoreThanItsOperatorLists) {
  const std::vector<v1::RedistributeRequest> cases = MindSporeCases();
  for (size_t i = 0; i < cases.size(); ++i) {
    SCOPED_TRACE(i + 1);
    Executed(MindSporeCases(/*shrink=*/8)[i]);
    EXPECT_LE(Planned(cases[i]).cost().received_bytes(), kMindSporeBytes[i]);
  }
  EXPECT_EQ(KindsOf(Planned(cases[1]).plans(0)), "ALL_TO_ALL");
  EXPECT_EQ(KindsOf(Planned(cases[2]).plans(0)), "RESHAPE");
  EXPECT_EQ(KindsOf(Planned(cases[6]).plans(0)), "RESHAPE ALL_TO_ALL RESHAPE");
}

TEST(CollectivesTest, FactorsAnAxisOnlyWhereTheStepsNeedIt) {
  const v1::TensorPlan whole = Executed(MoveOne({8, 8}, {{"a", 8}}, {"a"}, {"", "a"}));
  EXPECT_EQ(whole.mesh().axes_size(), 1);

  v1::RedistributeRequest request = MoveOne({8, 8}, {{"a", 8}}, {"a"}, {"x", "y"});
  *request.mutable_target_mesh() = MeshOf({{"x", 2}, {"y", 4}});
  const v1::TensorPlan factored = Executed(request);
  EXPECT_EQ(KindsOf(factored), "ALL_TO_ALL");
  EXPECT_THAT(factored.steps(0).axes(), ElementsAre("a.1"));
}

TEST(CollectivesTest, MeshesWithNoCommonFactoringNeverReplicate) {
  v1::RedistributeRequest request = MoveOne({6, 6}, {{"a", 2}, {"b", 3}}, {"a", "b"}, {"x", "y"});
  *request.mutable_target_mesh() = MeshOf({{"x", 3}, {"y", 2}});
  EXPECT_EQ(Executed(ByCollectives(request)).cost().peak_bytes(), 12);
  const v1::Cost cost = Executed(request).cost();
  EXPECT_EQ(cost.received_bytes(), cost.floor_bytes());
}

TEST(CollectivesTest, AReshapeKeepsWhatBothShapesCanSplit) {
  v1::RedistributeRequest request = ByCollectives(MoveOne({6, 4}, {{"a", 2}}, {"a"}, {"a"}));
  request.mutable_tensors(0)->add_target_shape(4);
  request.mutable_tensors(0)->add_target_shape(6);
  EXPECT_EQ(KindsOf(Executed(request)), "RESHAPE");
}

TEST(CollectivesTest, ReplicasShareTheAddingUp) {
  v1::RedistributeRequest request = MoveOne({64}, {{"a", 4}, {"b", 4}}, {}, {});
  request.mutable_tensors(0)->mutable_source()->add_partial("b");
  const v1::Cost cost = Executed(ByCollectives(request)).cost();
  EXPECT_EQ(cost.received_bytes(), 144);  // One all-reduce would take 192.
  EXPECT_EQ(cost.floor_bytes(), 144);
}

TEST(CollectivesTest, PartialAxesAreKeptMovedOrFilledWithZeros) {
  v1::RedistributeRequest request = MoveOne({8}, {{"a", 2}, {"b", 2}}, {}, {});
  const auto plan = [&](const std::string& source, const std::string& target) {
    *request.mutable_tensors(0)->mutable_source() = LayoutOf({}, source);
    *request.mutable_tensors(0)->mutable_target() = LayoutOf({}, target);
    return Executed(ByCollectives(request));
  };
  EXPECT_EQ(KindsOf(plan("ab", "b")), "ALL_REDUCE");
  EXPECT_EQ(KindsOf(plan("a", "b")), "PERMUTE");
  EXPECT_THAT(plan("a", "ab").zero_axes(), ElementsAre("b"));
}

TEST(CollectivesTest, TermsAreAddedBeforeACastThatNarrowsThem) {
  v1::RedistributeRequest request = MoveOne({64}, {{"a", 4}}, {}, {});
  *request.mutable_tensors(0) =
      With(request.tensors(0), "dtype: 'f32' target_dtype: 'bf16' source { partial: 'a' }");
  const v1::TensorPlan plan = Executed(request);
  ASSERT_EQ(KindsOf(plan), "REDUCE_SCATTER ALL_GATHER");
  EXPECT_EQ(plan.steps(0).dtype(), "f32");
  EXPECT_EQ(plan.steps(1).dtype(), "bf16");
}

TEST(CollectivesTest, MoreMemoryBuysAQuickerPlan) {
  // Where latency is all, the three messages of a gather beat the seven of an all-to-all.
  v1::RedistributeRequest request = MoveOne({8, 8}, {{"a", 8}}, {"a"}, {"", "a"});
  request.clear_inventory();
  const v1::TensorPlan tight = Executed(request);
  request.set_memory_limit_bytes(128);
  const v1::TensorPlan roomy = Executed(request);
  EXPECT_EQ(tight.cost().peak_bytes(), 16);
  EXPECT_EQ(KindsOf(roomy), "ALL_GATHER SLICE");
  EXPECT_LT(roomy.cost().seconds(), tight.cost().seconds());
}

TEST(CollectivesTest, ARefusalNamesAMemoryLimitThatWorks) {
  v1::RedistributeRequest request = MoveOne({7}, {{"a", 2}, {"b", 3}}, {"a"}, {"b"});
  ExpectRefusal(Redistribute(ByCollectives(request)).status(), absl::StatusCode::kResourceExhausted,
                "", "there is one if memory_limit_bytes is 14");
  request.set_memory_limit_bytes(14);
  EXPECT_EQ(KindsOf(Executed(ByCollectives(request))), "ALL_GATHER SLICE");
}

TEST(CollectivesTest, CostsOfAGather) {
  constexpr int64_t kBytes = int64_t{2} << 30;
  constexpr int64_t kLacking = kBytes / 16 * 15;
  v1::RedistributeRequest request = MoveOne({1 << 15, 1 << 15}, {{"a", 16}}, {"", "a"}, {});
  v1::Host& host = *request.mutable_inventory()->mutable_hosts(0);
  host = With(host, "count: 2 network { bytes_per_second: 1e11 }");
  host.mutable_devices(0)->set_count(8);
  const v1::Cost cost = Planned(ByCollectives(request)).cost();
  EXPECT_EQ(cost.received_bytes(), kLacking);
  EXPECT_EQ(cost.backward_received_bytes(), kLacking);
  EXPECT_EQ(cost.copied_bytes(), kBytes);  // Columns arrive one after another.
  EXPECT_EQ(cost.cross_host_bytes(), 2 * kLacking);
  EXPECT_DOUBLE_EQ(cost.seconds(), kLacking / 1e11);

  *request.mutable_tensors(0)->mutable_source() = LayoutOf({"a"});
  request.mutable_tensors(0)->set_dtype("int16");
  const v1::Cost rows = Planned(ByCollectives(request)).cost();
  EXPECT_EQ(rows.copied_bytes(), 0);
  EXPECT_EQ(rows.backward_received_bytes(), 0);
}

TEST(CollectivesTest, OrdinaryTransitionsOnRealNetworksAreOneCollective) {
  const auto kinds = [](const Splits& source, const Splits& target) {
    v1::RedistributeRequest request = MoveOne({8192, 28672}, {{"d", 16}, {"t", 8}}, source, target);
    *request.mutable_inventory() = HostsOfEight(128);
    return KindsOf(Planned(request).plans(0));
  };
  EXPECT_EQ(kinds({"d", "t"}, {"", "t"}), "ALL_GATHER");
  EXPECT_EQ(kinds({"", "t"}, {"t"}), "ALL_TO_ALL");
  // The replicas in a host each fetch an eighth.
  EXPECT_EQ(kinds({"d"}, {}), "SLICE ALL_GATHER");
}

// Slicing, one all-to-all, one permute and a gather always do.
TEST(CollectivesTest, EvenTransitionsTakeLessThanTwoTargetTiles) {
  Random random(1);
  for (int i = 0; i < 1000; ++i) {
    AxisSizes mesh;
    Splits source(3);
    Splits target(3);
    for (const char* axis : {"b", "d", "a", "c"}) {
      mesh.emplace_back(axis, random.Pick({2, 4}));
      for (Splits* splits : {&source, &target}) {
        std::string& axes = (*splits)[random.Between(0, 2)];
        if (!random.OneIn(4)) axes.insert(random.Between(0, std::ssize(axes)), axis);
      }
    }
    const v1::RedistributeRequest request = MoveOne({256, 256, 256}, mesh, source, target);
    int64_t target_bytes = 2 << 24;
    for (const auto& [axis, size] : mesh) {
      if (absl::StrJoin(target, "").contains(axis)) target_bytes /= size;
    }
    ASSERT_LT(Planned(ByCollectives(request)).cost().received_bytes(), 2 * target_bytes)
        << request.ShortDebugString();
  }
}

}  // namespace
}  // namespace shardplan
