#include "core/cost/rank_schedule.h"

#include <vector>

#include "gtest/gtest.h"

namespace shardplan {
namespace {

TEST(RankScheduleTest, EqualPartsAgreeWithTheClosedForms) {
  for (const PipelineSchedule schedule :
       {PipelineSchedule::kInterleaved, PipelineSchedule::kZeroBubble}) {
    for (const int ranks : {2, 3, 8}) {
      for (const int chunks : {1, 2, 5}) {
        for (const int rounds : {3, 4, 100}) {
          const Pipelining pipelining = {schedule, ranks, chunks, rounds * ranks};
          const std::vector<PassSeconds> parts(ranks * chunks,
                                               {.forward = 1, .backward = 2, .deferrable = 1});
          const double bubble = pipelining.BubbleShare(1.0 / 3) * (ranks - 1);
          EXPECT_NEAR(ScheduleSeconds(pipelining, parts), 3 * chunks * (rounds * ranks + bubble),
                      1e-9);
          const std::vector<Kept> kept(chunks, {.stash = 1000, .deferred = 1});
          for (int rank = 0; rank < ranks; ++rank) {
            EXPECT_EQ(PeakKeptBytes(pipelining, rank, kept),
                      1000 * pipelining.PartsInFlight(rank) + pipelining.PartsDeferred(rank));
          }
        }
      }
    }
  }
}

TEST(RankScheduleTest, TokenPartsDoNotShrinkTheBubble) {
  const Pipelining pipelining = {PipelineSchedule::kInterleaved, 4, 2, 8};
  std::vector<PassSeconds> parts(4, {.forward = 1, .backward = 2});
  parts.resize(8);
  EXPECT_GE(ScheduleSeconds(pipelining, parts), 3 * (8 + 3));
}

TEST(RankScheduleTest, TheFirstPartOfARankKeepsTheMost) {
  const Pipelining pipelining = {PipelineSchedule::kInterleaved, 4, 2, 64};
  EXPECT_EQ(PeakKeptBytes(pipelining, 0, std::vector<Kept>{{1}, {0}}), 8);
  EXPECT_EQ(PeakKeptBytes(pipelining, 0, std::vector<Kept>{{0}, {1}}), 4);
}

TEST(RankScheduleTest, LaterRanksPutOffMoreOfTheWeightsGradients) {
  const Pipelining pipelining = {PipelineSchedule::kZeroBubble, 4, 1, 64};
  const std::vector<Kept> kept = {{.stash = 10, .deferred = 1}};
  EXPECT_EQ(PeakKeptBytes(pipelining, 0, kept), 41);
  EXPECT_EQ(PeakKeptBytes(pipelining, 3, kept), 44);
}

TEST(RankScheduleTest, AnyNumberOfMicroBatchesRunsWithOnePartOnARank) {
  for (int micro_batches = 1; micro_batches < 20; ++micro_batches) {
    const Pipelining pipelining = {PipelineSchedule::kZeroBubble, 4, 1, micro_batches};
    const std::vector<PassSeconds> parts(4, {.forward = 1, .backward = 2});
    EXPECT_EQ(ScheduleSeconds(pipelining, parts), 3 * (micro_batches + 3));
  }
}

}  // namespace
}  // namespace shardplan
