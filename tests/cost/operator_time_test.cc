#include "core/cost/operator_time.h"

#include "core/cost/schedule.h"
#include "core/cost/workload.h"
#include "gtest/gtest.h"

namespace shardplan {
namespace {

Processor WithRates(bool peak) {
  Processor processor;
  processor.flops = {1e15, peak};
  processor.memory_bandwidth = {4e12, peak};
  processor.kernels = FindInCatalog("h200")->kernels;
  return processor;
}

TEST(OperatorTimeTest, AStatedRateIsUsedAsItIs) {
  const Processor stated = WithRates(false);
  EXPECT_EQ(OperatorSeconds({.flops = 1e15, .bytes = 1, .outputs = 1, .alignment = 1}, stated), 1);
  EXPECT_EQ(OperatorSeconds({.operator_class = OperatorClass::kPooling, .bytes = 8e12}, stated), 2);
  EXPECT_EQ(AccumulationSeconds(1e9, stated), 0);
}

TEST(OperatorTimeTest, SmallAndMisalignedProductsReachLessOfAPeak) {
  const Processor catalog = WithRates(true);
  const double large = OperatorSeconds({.flops = 1e15, .outputs = 1e9}, catalog);
  EXPECT_GT(large, 1);
  EXPECT_GT(OperatorSeconds({.flops = 1e15, .outputs = 1e5}, catalog), 1.5 * large);
  EXPECT_GT(OperatorSeconds({.flops = 1e15, .outputs = 1e9, .alignment = 2}, catalog), 2 * large);
}

TEST(ScheduleTest, OneFOneBHoldsAMicroBatchForEachPartFromItsOwnOn) {
  const Workload workload = {.training = true, .micro_batches = 7};
  EXPECT_EQ(workload.InFlight(/*replicas=*/1, /*later_parts=*/0), 1);
  EXPECT_EQ(workload.InFlight(/*replicas=*/1, /*later_parts=*/5), 6);
  EXPECT_EQ(workload.InFlight(/*replicas=*/2, /*later_parts=*/5), 4);
}

TEST(ScheduleTest, GpipeHoldsAllOfAReplicasMicroBatches) {
  const Workload workload = {
      .training = true, .schedule = PipelineSchedule::kGpipe, .micro_batches = 7};
  EXPECT_EQ(workload.InFlight(/*replicas=*/1, /*later_parts=*/0), 7);
  EXPECT_EQ(workload.InFlight(/*replicas=*/2, /*later_parts=*/5), 4);
}

TEST(ScheduleTest, PlainSchedulesFillNoneOfTheBubble) {
  for (const auto schedule : {PipelineSchedule::kGpipe, PipelineSchedule::kOneFOneB}) {
    const Pipelining pipelining = {.schedule = schedule, .ranks = 4, .micro_batches = 7};
    EXPECT_EQ(pipelining.BubbleShare(/*deferrable=*/0.3), 1);
  }
}

}  // namespace
}  // namespace shardplan
