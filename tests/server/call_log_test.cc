#include "server/call_log.h"

#include <unistd.h>

#include <array>

#include "gtest/gtest.h"

namespace shardplan::server {
namespace {

TEST(CallLogTest, APipeThatNobodyReadsLosesLinesAndHoldsUpNoCall) {
  std::array<int, 2> ends = {};
  ASSERT_EQ(pipe(ends.data()), 0);
  CallLog log(ends[1]);
  int written = 0;
  for (; log.dropped_lines() == 0; ++written) log.Write({});
  EXPECT_GT(written, 10);
  for (const int end : ends) close(end);
}

}  // namespace
}  // namespace shardplan::server
