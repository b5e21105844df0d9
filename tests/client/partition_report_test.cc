#include "client/cli/partition_report.h"

#include <string>
#include <string_view>

#include "client/cli/json.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/testing/text_proto.h"

namespace shardplan::cli {
namespace {

using testing::HasSubstr;

std::string ReportOf(std::string_view json, std::string_view request = "") {
  v1::PartitionResponse plan;
  EXPECT_EQ(ParseJson(json, plan), absl::OkStatus());
  return PartitionReport(FromText<v1::PartitionRequest>(request), plan);
}

TEST(PartitionReportTest, ShowsEveryPartAndTheGap) {
  EXPECT_EQ("\n" + ReportOf(R"({
    "parts": [
      {"devices": [0, 1, 2, 8], "modules": ["embed", "layers.0", "layers.1"], "recompute": "FULL",
       "nodes": ["x"],
       "compute_seconds": 0.25, "transfer_seconds": 0.0005,
       "memory": {"peak_bytes": 1073741824, "capacity_bytes": 85899345920}},
      {"devices": [4, 5, 6, 7], "nodes": ["a", "b"], "recompute": "NONE", "compute_seconds": 0.012,
       "memory": {"peak_bytes": 512, "capacity_bytes": 2048}}],
    "objective": 2.1, "lower_bound": 2, "training": {"micro_batches": 8, "schedule": "GPIPE"},
    "provenance": {"planner_version": "1.2.3", "fingerprint": "f00d", "assumptions": ["A.", "B."]}
  })"),
            R"(
Part  Devices  Contents           Nodes  Recompute  Compute  Transfer      Peak / capacity
   0  0-2, 8   embed, layers.0-1      1  yes         250 ms    500 us  1.00 GiB / 80.0 GiB
   1  4-7      a, b                   2  no         12.0 ms       0 s     512 B / 2.00 KiB

Devices      8 (4 replicas of 2)
Schedule     GPipe, micro-batches: 8
Objective    2.10 s (training step)
Lower bound  2.00 s (gap 5.00%)
Assumptions  A.
             B.
Fingerprint  f00d (shardplan 1.2.3)
)");
}

TEST(PartitionReportTest, AFitIsInBytesAndCountsASharedDeviceOnce) {
  const std::string parts = R"({"parts": [{"devices": [0, 2]}, {"devices": [1, 3]},
    {"devices": [0, 2]}], "objective": 2048, "devices_lower_bound": )";
  const std::string report = ReportOf(parts + "2}", "fit {}");
  EXPECT_THAT(report, HasSubstr("Devices      4 (2 replicas of 2, proven fewest)\n"
                                "Objective    2.00 KiB (bytes between parts)\n"));
  EXPECT_THAT(report, testing::Not(HasSubstr("Compute")));
  EXPECT_THAT(ReportOf(parts + "1}", "fit {}"), HasSubstr("no plan has under 1"));
}

TEST(PartitionReportTest, NamesUnlikeKindsAndCountsIdleDevices) {
  const std::string plan = R"({"parts": [{"devices": [0, 1]}, {"devices": [2, 4]}]})";
  EXPECT_THAT(ReportOf(plan, R"(inventory { unavailable_devices: 7
    hosts { devices { kind: "H100" count: 4 } devices { kind: "l4" count: 4 } } })"),
              testing::AllOf(HasSubstr("0-1      h100-sxm  "), HasSubstr("2, 4     h100-sxm, l4"),
                             HasSubstr("4 (2 replicas of 2, 3 more left idle)")));
  EXPECT_THAT(ReportOf(plan, R"(inventory { hosts { devices { kind: "l4" count: 4 } } })"),
              testing::Not(testing::AnyOf(HasSubstr("Kind"), HasSubstr("idle"))));
}

TEST(PartitionReportTest, LatencyHasStartsAndThreads) {
  const std::string report = ReportOf(R"({"objective": 2,
    "parts": [{"devices": [0], "threads": 3, "start_seconds": 1.5}]})",
                                      "latency {}");
  EXPECT_THAT(report, testing::ContainsRegex("0 \\(3 of its cores\\) +0 +1.50 s"));
  EXPECT_THAT(report, HasSubstr("2.00 s (latency)"));
}

TEST(PartitionReportTest, FusionListsItsLargestKernels) {
  std::string json = R"({"objective": 512, "parts": [{"nodes": ["alone"]}, )";
  for (int part = 0; part < 100; ++part) json += R"({"nodes": ["a", "b"]}, )";
  json += R"({"nodes": ["c", "d", "e"], "inputs": ["x", "y"], "outputs": ["z"]}]})";
  const std::string report = ReportOf(json, "fusion {}");
  EXPECT_THAT(report, testing::ContainsRegex("101 +2 +1  c, d, e\nThese are the largest 20;"));
  EXPECT_THAT(report, HasSubstr("Kernels      101 fused, 1 of one node\nObjective    512 B"));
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
