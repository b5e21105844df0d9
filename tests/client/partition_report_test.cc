#include "client/cli/partition_report.h"

#include <string>
#include <string_view>

#include "client/cli/json.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace shardplan::cli {
namespace {

using testing::HasSubstr;

std::string ReportOf(std::string_view json) {
  v1::PartitionResponse plan;
  EXPECT_EQ(ParseJson(json, plan), absl::OkStatus());
  return PartitionReport(plan);
}

TEST(PartitionReportTest, ShowsEveryPartAndTheGap) {
  EXPECT_EQ("\n" + ReportOf(R"({
    "parts": [
      {"devices": [0, 1, 2, 8], "modules": ["embed", "layers.0", "layers.1"], "recompute": "FULL",
       "compute_seconds": 0.25, "transfer_seconds": 0.0005,
       "memory": {"peak_bytes": 1073741824, "capacity_bytes": 85899345920}},
      {"devices": [4, 5, 6, 7], "nodes": ["a", "b"], "recompute": "NONE", "compute_seconds": 0.012,
       "memory": {"peak_bytes": 512, "capacity_bytes": 2048}}],
    "objective": 2.1, "lower_bound": 2, "training": {},
    "provenance": {"planner_version": "1.2.3", "fingerprint": "f00d", "assumptions": ["A.", "B."]}
  })"),
            R"(
Part  Devices  Modules            Recompute  Compute  Transfer      Peak / capacity
   0  0-2, 8   embed, layers.0-1  yes         250 ms    500 us  1.00 GiB / 80.0 GiB
   1  4-7      2 nodes            no         12.0 ms       0 s     512 B / 2.00 KiB

Objective    2.10 s a training step
Lower bound  2.00 s (gap 5.00%)
Assumptions  A.
             B.
Fingerprint  f00d (shardplan 1.2.3)
)");
}

TEST(PartitionReportTest, EachGoalHasItsOwnMeasure) {
  const std::string fit = ReportOf(R"({"parts": [{"devices": [0, 2]}, {"devices": [1, 3]}],
    "objective": 2048, "lower_bound": 1024, "devices_lower_bound": 2, "training": {}})");
  EXPECT_THAT(fit, HasSubstr("Devices      2 for each of 2 replicas (proven fewest)\n"
                             "Objective    2.00 KiB between parts\n"));
  const std::string latency = ReportOf(R"({"objective": 2, "latency_seconds": 2,
    "parts": [{"devices": [0], "threads": 3, "start_seconds": 1.5}]})");
  EXPECT_THAT(latency, testing::ContainsRegex("0 \\(3 of its cores\\) +0 nodes +1.50 s"));
  EXPECT_THAT(latency, HasSubstr("2.00 s from start to end"));
  const std::string fusion = ReportOf(R"({"objective": 512,
    "parts": [{"nodes": ["a"]}, {"nodes": ["b", "c"], "inputs": ["x", "y"], "outputs": ["z"]}]})");
  EXPECT_THAT(fusion, testing::ContainsRegex("1 +2 +1  b, c\n"));
  EXPECT_THAT(fusion, HasSubstr("512 B between parts"));
}

TEST(PartitionReportTest, OnlyAnEqualBoundIsAProof) {
  EXPECT_THAT(ReportOf(R"({"objective": 2, "lower_bound": 2})"), HasSubstr("(proven optimal)"));
  EXPECT_THAT(ReportOf(R"({"objective": 2.00001, "lower_bound": 2})"), HasSubstr("under 0.01%"));
  EXPECT_THAT(ReportOf(R"({"objective": 2})"), HasSubstr("(gap unknown)"));
}

TEST(PartitionReportTest, NoTextOfAResponseControlsTheTerminal) {
  const std::string report = ReportOf(R"({
    "parts": [{"modules": ["a\u001b"]}],
    "provenance": {"planner_version": "\u001b", "fingerprint": "\u001b", "assumptions": ["\u001b"]}
  })");
  EXPECT_THAT(report, HasSubstr(R"(a\x1b)"));
  EXPECT_THAT(report, testing::Not(HasSubstr("\x1b")));
}

}  // namespace
}  // namespace shardplan::cli
