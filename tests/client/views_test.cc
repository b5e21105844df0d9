// The timeline, the trace and the pages.
#include <map>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "client/cli/json.h"
#include "client/cli/views/partition_page.h"
#include "client/cli/views/timeline.h"
#include "client/cli/views/trace.h"
#include "core/planner.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/testing/graphs.h"
#include "tests/testing/random.h"
#include "tests/testing/text_proto.h"

namespace shardplan::cli {
namespace {

using Plan = v1::PartitionResponse;
using Request = v1::PartitionRequest;
using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

constexpr TimelineLimits kRoomy = {.lanes = 1000, .slices = 100'000};

Timeline Draw(const Plan& plan, std::string_view request = "") {
  return MakeTimeline(FromText<Request>(request), plan, kRoomy).value();
}

std::string PageOf(const Plan& plan, std::string_view request = "") {
  return PartitionPage("", FromText<Request>(request), plan).value();
}

// Each part takes 1 s forward and 2 s backward.
Plan Pipeline(const std::vector<std::vector<int>>& devices, int micro_batches,
              v1::Schedule schedule = v1::ONE_F_ONE_B) {
  Plan plan;
  plan.mutable_training()->set_micro_batches(micro_batches);
  plan.mutable_training()->set_schedule(schedule);
  for (const std::vector<int>& replicas : devices) {
    v1::Part& part = *plan.add_parts();
    part.add_nodes(absl::StrCat("node", plan.parts_size()));
    part.mutable_devices()->Assign(replicas.begin(), replicas.end());
    part.set_compute_seconds(3);
    part.set_backward_seconds(2);
    part.mutable_memory()->set_activation_bytes(1 << 30);
    part.mutable_memory()->set_peak_bytes(1 << 30);
    part.mutable_memory()->set_capacity_bytes(int64_t{4} << 30);
  }
  return plan;
}

// Parts are letters, in capitals going forward.
std::string Order(const Lane& lane) {
  std::string order;
  for (const Slice& slice : lane.slices) {
    const char first = slice.activity == Activity::kForward ? 'A' : 'a';
    absl::StrAppendFormat(&order, "%s%c%d", order.empty() ? "" : " ", first + slice.part,
                          slice.micro_batch);
  }
  return order;
}

const Plan kLatency = FromText<Plan>(R"pb(
  parts { nodes: "stem" devices: 0 compute_seconds: 0.1 transfer_seconds: 0.2 threads: 8 }
  parts { nodes: "left" devices: 0 start_seconds: 0.3 compute_seconds: 0.5 threads: 4 }
  parts { nodes: "right" devices: 0 start_seconds: 0.4 compute_seconds: 0.6 threads: 4 }
  parts { nodes: "head" devices: 1 start_seconds: 1 compute_seconds: 0.25 }
  objective: 1.25
  lower_bound: 1)pb");

TEST(TimelineTest, FollowsTheSchedules) {
  const auto timeline = [](v1::Schedule schedule) {
    return Draw(Pipeline({{0}, {1}}, 3, schedule));
  };
  EXPECT_EQ(Order(timeline(v1::GPIPE).lanes[0]), "A0 A1 A2 a0 a1 a2");
  EXPECT_EQ(Order(timeline(v1::ONE_F_ONE_B).lanes[0]), "A0 A1 a0 A2 a1 a2");
  EXPECT_EQ(Order(timeline(v1::ONE_F_ONE_B).lanes[1]), "B0 b0 B1 b1 B2 b2");
  EXPECT_EQ(timeline(v1::ONE_F_ONE_B).seconds, (2 + 3 - 1) * 3);
}

TEST(TimelineTest, InterleavesAsMegatronDoes) {
  const Timeline timeline = Draw(Pipeline({{0}, {1}, {0}, {1}}, 4, v1::INTERLEAVED));
  ASSERT_EQ(timeline.lanes.size(), 2);
  EXPECT_EQ(Order(timeline.lanes[0]), "A0 A1 C0 C1 A2 c0 A3 c1 C2 a0 C3 a1 c2 c3 a2 a3");
  EXPECT_EQ(Order(timeline.lanes[1]), "B0 B1 D0 d0 D1 d1 B2 b0 B3 b1 D2 d2 D3 d3 b2 b3");
  // A device's work, and a bubble of one part for each other device.
  EXPECT_EQ(timeline.seconds, 4 * 2 * 3 + 3);
}

TEST(TimelineTest, EndsAtTheStepOfPlansInRounds) {
  const auto base = FromText<Request>(R"pb(
    transformer {
      layers: 9
      hidden_size: 1024
      ffn_size: 4096
      heads: 8
      vocab_size: 8000
      sequence_length: 2048
    }
    inventory { hosts { devices { kind: "l4" count: 4 } } })pb");
  for (const char* choices :
       {"training { schedule: INTERLEAVED } throughput { parts: 8 max_parts_per_device: 2 }",
        "training { schedule: ZERO_BUBBLE } throughput { parts: 8 max_parts_per_device: 2 }",
        "training { schedule: ZERO_BUBBLE micro_batches: 7 micro_batch_size: 2 recompute: FULL } "
        "throughput { parts: 2 }"}) {
    const Request request = With(base, choices);
    const Plan plan = Partition(request).value();
    const Timeline timeline = MakeTimeline(request, plan, kRoomy).value();
    EXPECT_NEAR(timeline.seconds / plan.step_seconds(), 1, 1e-12) << choices;
    EXPECT_EQ(absl::StrContains(PartitionPage("", request, plan).value(), "weight gradients"),
              request.training().schedule() == v1::ZERO_BUBBLE);
  }
}

// The formula is exact where no part is slower than the last.
TEST(TimelineTest, EndsAtTheStepOrSaysHowFarFromIt) {
  for (const v1::Schedule schedule : {v1::GPIPE, v1::ONE_F_ONE_B}) {
    Request request = TrainingRequest(ChainGraph({1, 2, 3}), OneHost(3), 7, 3);
    request.mutable_training()->set_schedule(schedule);
    Plan plan = Partition(request).value();
    EXPECT_DOUBLE_EQ(Draw(plan).seconds, plan.step_seconds());
    EXPECT_THAT(Draw(plan).notes, testing::IsEmpty());
    plan.set_step_seconds(2 * plan.step_seconds());
    EXPECT_THAT(Draw(plan).notes, testing::ElementsAre(HasSubstr("50.0% less")));
  }
}

// Were a part to hold too few micro-batches, the next would starve and the step be far longer.
TEST(TimelineTest, UnevenReplicasKeepThePaceThatTheirPlanStates) {
  Random random(5);
  for (int trial = 0; trial < 100; ++trial) {
    std::vector<int> replicas(random.Between(2, 5));
    for (int& count : replicas) count = random.Between(1, 4);
    const std::vector<double> seconds(std::from_range, replicas);
    Request request = With(TrainingRequest(ChainGraph(seconds), OneHost(20), 120),
                           "throughput { replication: PER_PART }");
    for (int index = 0, device = 0; index < std::ssize(replicas); ++index) {
      v1::Part& part = *request.add_fixed_parts();
      part.add_nodes(absl::StrCat("n", index));
      while (part.devices_size() < replicas[index]) part.add_devices(device++);
    }
    const Plan plan = Partition(request).value();
    EXPECT_NEAR(Draw(plan).seconds / plan.step_seconds(), 1, 0.05) << trial;
  }
}

TEST(TimelineTest, ReplicasTakeMicroBatchesInTurn) {
  const Timeline timeline = Draw(Pipeline({{0, 1, 2, 3}, {4, 5}}, 7));
  ASSERT_EQ(timeline.lanes.size(), 3);
  EXPECT_EQ(timeline.lanes[1].device, 2);
  EXPECT_EQ(Order(timeline.lanes[1]), "A2 A6 a2 a6");
  EXPECT_EQ(Order(timeline.lanes[2]), "B0 b0 B2 b2 B4 b4 B6 b6");
}

TEST(TimelineTest, EndsWithTheLongestFinish) {
  Plan plan = Pipeline({{0}, {1}}, 1);
  plan.mutable_parts(0)->set_transfer_seconds(1);
  plan.mutable_parts(0)->set_optimizer_seconds(3);
  plan.mutable_parts(1)->set_synchronization_seconds(2);
  plan.mutable_parts(1)->set_optimizer_seconds(2);
  EXPECT_EQ(Draw(plan).seconds, 4 + 3 + 4);
}

TEST(TimelineTest, EveryMicroBatchGoesThroughEveryPartInOrder) {
  Random random(1);
  const auto up_to = [&](int count) { return random.Between(1, count); };
  for (int trial = 0; trial < 600; ++trial) {
    // In turn: unlike replicas, interleaved ranks, and parts on any device.
    const int ranks = up_to(5);
    std::vector<std::vector<int>> devices(ranks * up_to(3));
    for (int part = 0, next = 0; part < std::ssize(devices); ++part) {
      devices[part] = {trial % 3 == 0 ? next++ : (trial % 3 == 1 ? part % ranks : up_to(ranks))};
      for (int more = up_to(4); trial % 3 == 0 && part > 0 && more > 1; --more) {
        devices[part].push_back(next++);
      }
    }
    const int micro_batches = up_to(14);
    Plan plan =
        Pipeline(devices, micro_batches, static_cast<v1::Schedule>(up_to(trial % 3 == 1 ? 3 : 2)));
    for (v1::Part& part : *plan.mutable_parts()) part.set_compute_seconds(2 + up_to(5));

    std::map<int, std::map<int, Slice>> passes;  // By micro-batch, in the order that it needs.
    for (const Lane& lane : Draw(plan).lanes) {
      double free_at = 0;
      for (const Slice& slice : lane.slices) {
        ASSERT_GE(slice.start, std::exchange(free_at, slice.end)) << trial;
        const std::vector<int>& replicas = devices[slice.part];
        ASSERT_EQ(lane.device, replicas[slice.micro_batch % replicas.size()]) << trial;
        const int place = slice.activity == Activity::kForward ? slice.part : 1000 - slice.part;
        ASSERT_TRUE(passes[slice.micro_batch].emplace(place, slice).second) << trial;
      }
    }
    ASSERT_EQ(passes.size(), micro_batches) << trial;
    for (const auto& [micro_batch, slices] : passes) {
      ASSERT_EQ(slices.size(), 2 * devices.size()) << trial;
      double arrival = 0;
      for (const auto& [place, slice] : slices) {
        ASSERT_GE(slice.start, std::exchange(arrival, slice.end)) << trial;
      }
    }
  }
}

TEST(TimelineTest, GivesUpRowsBeforeMicroBatches) {
  const Plan plan = Pipeline({{0}, {1}, {2}, {3}, {4}, {5}, {6}, {7}, {8}}, 10);
  const Timeline timeline = MakeTimeline({}, plan, {.lanes = 32, .slices = 100}).value();
  ASSERT_EQ(timeline.lanes.size(), 5);
  EXPECT_EQ(timeline.lanes.back().device, 8);
  EXPECT_EQ(timeline.seconds, (9 + 10 - 1) * 3);
}

TEST(TimelineTest, InferenceHasNoBackwardPass) {
  const Plan plan = FromText<Plan>(R"pb(parts { devices: 0 compute_seconds: 1 }
                                        parts { devices: 1 compute_seconds: 2 })pb");
  const Timeline timeline = Draw(plan);
  EXPECT_EQ(Order(timeline.lanes[1]), "B0 B1 B2 B3 B4 B5 B6 B7");
  EXPECT_EQ(timeline.seconds, 1 + 8 * 2);
}

TEST(TimelineTest, AStreamKeepsASharedDeviceBusyAndAFitIsOnePass) {
  const Plan plan = FromText<Plan>(R"pb(parts { devices: 0 compute_seconds: 1 }
                                        parts { devices: 1 compute_seconds: 2 }
                                        parts { devices: 0 compute_seconds: 1 })pb");
  EXPECT_EQ(Draw(plan).seconds, 1 + 8 * 2 + 1);
  EXPECT_EQ(Order(Draw(plan, "fit {}").lanes[0]), "A0 C0");
}

TEST(TimelineTest, PartsThatRunSideBySideGetALaneEach) {
  const Timeline timeline = Draw(kLatency, "latency {}");
  ASSERT_EQ(timeline.lanes.size(), 3);
  EXPECT_EQ(Order(timeline.lanes[0]), "A-1 B-1");
  EXPECT_EQ(timeline.lanes[1].device, 0);
  EXPECT_EQ(timeline.lanes[1].slices[0].start, 0.4);
  EXPECT_EQ(timeline.seconds, 1.25);
}

// Perfetto reads times in microseconds, keeps nanoseconds, and needs a thread's slices to nest.
TEST(TraceTest, IsJsonWhoseSlicesNestOnNamedThreads) {
  Plan awkward = Pipeline({{0, 1}, {2, 3}, {0, 1}, {2, 3}}, 12, v1::INTERLEAVED);
  for (v1::Part& part : *awkward.mutable_parts()) {
    part.set_compute_seconds(1e-3 / 3);
    part.set_backward_seconds(1e-3 / 7);
    part.set_transfer_seconds(1e-5 / 11);
  }
  for (const auto& [plan, goal, slices] :
       {std::tuple(awkward, "", 1 + 4 * 6 * 4), std::tuple(kLatency, "latency {}", 5)}) {
    google::protobuf::Struct trace;
    ASSERT_EQ(ParseJson(PerfettoTrace(FromText<Request>(goal), plan).value(), trace),
              absl::OkStatus());
    std::map<double, std::vector<int64_t>> open_ends;
    int count = 0;
    int64_t last = 0;
    for (const auto& value : trace.fields().at("traceEvents").list_value().values()) {
      const auto& event = value.struct_value().fields();
      const double thread = event.at("tid").number_value();
      if (event.at("name").string_value() == "thread_name") open_ends[thread];
      if (event.at("ph").string_value() != "X") continue;
      std::vector<int64_t>& ends = open_ends.at(thread);
      const int64_t start = static_cast<int64_t>(1e3 * event.at("ts").number_value());
      const int64_t end = start + static_cast<int64_t>(1e3 * event.at("dur").number_value());
      while (!ends.empty() && ends.back() <= start) ends.pop_back();
      const bool is_transfer = event.at("name").string_value() == "Transfers";
      ASSERT_EQ(ends.size(), is_transfer ? 1 : 0);
      // A pipeline's transfers are drawn last, and a single pass pays for them first.
      if (is_transfer) {
        EXPECT_TRUE(plan.has_training() ? end == ends[0] : start == 0 && end < ends[0]);
      }
      ends.push_back(end);
      last = std::max(last, end);
      ++count;
    }
    EXPECT_EQ(count, slices);
    EXPECT_NEAR(last, 1e9 * Draw(plan, goal).seconds, 125);
  }
}

TEST(PageTest, AFitPlanIsInBytesAndShowsASharedDeviceOnce) {
  Plan plan = With(Pipeline({{0}, {1}, {0}}, 4), "objective: 2048 lower_bound: 1024");
  EXPECT_THAT(PageOf(plan, "fit {}"), HasSubstr("Timeline"));
  for (v1::Part& part : *plan.mutable_parts()) part.clear_compute_seconds();
  const std::string page = PageOf(plan, "fit {}");
  EXPECT_THAT(page, AllOf(HasSubstr("2.00 KiB"), HasSubstr("1.00 KiB"), HasSubstr(">0, 2<"),
                          Not(HasSubstr("Timeline")), Not(HasSubstr(">0 s<"))));
  EXPECT_EQ(std::vector<std::string>(absl::StrSplit(page, "1.00 GiB of 4.00 GiB")).size(), 3);
  EXPECT_THAT(PerfettoTrace({}, plan).status().message(), HasSubstr("no times"));
}

TEST(PageTest, APartWithMoreReplicasHasAShorterBar) {
  EXPECT_THAT(PageOf(Pipeline({{0, 1}, {2}}, 4)),
              AllOf(HasSubstr("replicas differ by part"), HasSubstr(R"("Forward: 500 ms")"),
                    HasSubstr(R"("Forward: 1.00 s")")));
}

TEST(PageTest, ALatencyPlanHasStartsAndThreads) {
  EXPECT_THAT(PageOf(kLatency, "latency {}"),
              AllOf(HasSubstr("Latency</span><b>1.25 s"), HasSubstr("Threads"),
                    HasSubstr("Part 2 forward: 600 ms from 400 ms"), Not(HasSubstr("Memory"))));
}

TEST(PageTest, AHugeFusionPlanShowsItsLargestKernels) {
  Plan plan;
  for (int part = 0; part < 100'000; ++part) {
    plan.add_parts()->add_nodes(std::string(500, 'n'));
    if (part % 2 == 1) plan.mutable_parts(part)->add_nodes("next");
  }
  *plan.mutable_parts(99'999) =
      FromText<v1::Part>(R"(nodes: ["mul", "add", "relu"] inputs: "bias")");
  const std::string page = PageOf(plan, "fusion {}");
  EXPECT_THAT(page, AllOf(HasSubstr("add, relu"), HasSubstr("bias"), HasSubstr("of 50000 kernels"),
                          Not(HasSubstr("Devices")), Not(HasSubstr("Timeline"))));
  EXPECT_LT(page.size(), 100'000);
}

TEST(PageTest, AHugePipelineIsSampledAndSaysSo) {
  std::vector<std::vector<int>> devices(1024);
  for (int part = 0; part < 1024; ++part) devices[part] = {part, 2000 + part, 4000 + part};
  Plan plan = Pipeline(devices, 3 << 22);
  plan.mutable_parts(1000)->mutable_memory()->set_peak_bytes(int64_t{3} << 30);
  const std::string page = PageOf(plan);
  EXPECT_LT(page.size(), 1'000'000);
  for (const char* words : {"3.00 GiB of", "Device 1023<", "of its 4194304 micro-batches",
                            "4 of its 1024 rows", "busiest of 3 replicas"}) {
    EXPECT_TRUE(absl::StrContains(page, words)) << words;
  }
}

}  // namespace
}  // namespace shardplan::cli
