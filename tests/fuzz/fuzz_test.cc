// Replays what the fuzzers start from, and what they have found.
#include <string>

#include "gtest/gtest.h"
#include "shardplan/v1/partition.pb.h"
#include "tests/fuzz/mutator.h"
#include "tests/fuzz/targets.h"

namespace shardplan::fuzz {
namespace {

class FuzzTest : public testing::TestWithParam<int> {
 protected:
  const Target& target_ = kTargets[GetParam()];
};

TEST_P(FuzzTest, EachSeedHasASoundPlan) {
  for (const std::string& input : target_.Seeds()) {
    SCOPED_TRACE(target_.Text(input));
    EXPECT_TRUE(target_.check(input, {}));
  }
}

TEST_P(FuzzTest, FindingsStayFixed) {
  for (const std::string& input : target_.Findings()) {
    SCOPED_TRACE(target_.Text(input));
    target_.check(input, {});
  }
}

INSTANTIATE_TEST_SUITE_P(Each, FuzzTest, testing::Range<int>(0, kTargets.size()),
                         [](const auto& each) { return std::string(kTargets[each.param].name); });

TEST(MutatorTest, ReachesDeepFieldsFromNothingAndKeepsMessagesReadable) {
  const Mutator mutator(v1::Inventory(), {});
  Random random(0);
  v1::Inventory inventory;
  bool reached = false;
  for (int round = 0; round < 2000; ++round) {
    v1::Inventory donor = inventory;
    mutator.Mutate(inventory, random);
    if (round % 8 == 0) Mutator::Cross(inventory, donor, random);
    ASSERT_TRUE(donor.ParseFromString(inventory.SerializeAsString()));
    for (const v1::Host& host : inventory.hosts()) {
      for (const v1::Device& device : host.devices()) {
        reached |= device.link().latency_seconds() > 0;
      }
    }
  }
  EXPECT_TRUE(reached);
}

}  // namespace
}  // namespace shardplan::fuzz
