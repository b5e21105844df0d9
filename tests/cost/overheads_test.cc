#include "core/cost/overheads.h"

#include "gtest/gtest.h"

namespace shardplan {
namespace {

TEST(OverheadsTest, OnlyARingBetweenHostsWaitsAtEachHop) {
  const Overheads overheads = {.ring_hop_seconds = 1};
  EXPECT_EQ(overheads.RingSeconds(Collective::kAllReduce, {1, 1}), 0);
  EXPECT_EQ(overheads.RingSeconds(Collective::kAllReduce, {8, 8}), 0);
  EXPECT_EQ(overheads.RingSeconds(Collective::kAllGather, {16, 8}), 16);
  EXPECT_EQ(overheads.RingSeconds(Collective::kAllReduce, {16, 8}), 32);
  EXPECT_EQ(overheads.RingSeconds(Collective::kAllReduce, {8192, 8}), 256);
}

}  // namespace
}  // namespace shardplan
