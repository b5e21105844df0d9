// Servers that stop, die and refuse, under one client.
#include <array>
#include <csignal>
#include <future>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/str_cat.h"
#include "client/planner_client.h"
#include "core/base/errors.h"
#include "core/planner.h"
#include "gtest/gtest.h"
#include "tests/processes/server_process.h"
#include "tests/processes/waiting.h"
#include "tests/testing/graphs.h"
#include "tests/testing/moves.h"
#include "tests/testing/text_proto.h"

namespace shardplan {
namespace {

using client::PlannerClient;

constexpr absl::Duration kNoTimeout = absl::InfiniteDuration();
constexpr char kStarted[] = "grpc_server_started_total";

v1::PartitionRequest BranchyRequest(int nodes) {
  return InferenceRequest(BranchyGraph(nodes, 2, 1), OneHost(4, int64_t{1} << 50, 1e11));
}

// Past gRPC's default for retries, and long by its size, yet quick to plan.
v1::PartitionRequest Padded(v1::PartitionRequest request) {
  request.mutable_graph()->set_name(std::string(2 << 20, 'x'));
  return request;
}

template <typename Response>
std::string Bytes(const absl::StatusOr<Response>& answer) {
  return answer.ok() ? answer->SerializeAsString() : answer.status().ToString();
}

// A request of each kind, and the library's own answers.
class Questions {
 public:
  void ExpectTheSameAnswers(const PlannerClient& planner) const {
    EXPECT_EQ(Bytes(planner.Partition(partition_, kNoTimeout)), partitioned_);
    EXPECT_EQ(Bytes(planner.Redistribute(redistribute_, kNoTimeout)), redistributed_);
    EXPECT_EQ(Bytes(planner.AutoTune(auto_tune_, kNoTimeout)), tuned_);
  }

 private:
  const v1::PartitionRequest partition_ = Padded(BranchyRequest(40));
  const v1::RedistributeRequest redistribute_ = MindSporeCases()[1];
  const v1::AutoTuneRequest auto_tune_ = FromText<v1::AutoTuneRequest>(R"pb(
    inventory { hosts { cpu_cores: 8 memory_bytes: 1000000000 } }
    input_pipeline { operators { name: "read" kind: SOURCE cpu_seconds: 0.01 } }
  )pb");
  const std::string partitioned_ = Partition(partition_).value().SerializeAsString();
  const std::string redistributed_ = Redistribute(redistribute_).value().SerializeAsString();
  const std::string tuned_ = AutoTune(auto_tune_).value().SerializeAsString();
};

TEST(ReplicasTest, NoCallFailsOrDiffersWhileEachRestartsAndOneIsKilled) {
  // No connection takes a port on this address, so a replica's stays free while it restarts.
  std::array<std::optional<ServerProcess>, 3> replicas;
  std::string target = "ipv4:";
  for (size_t i = 0; i < replicas.size(); ++i) {
    replicas[i].emplace(std::vector<std::string>{"--listen=127.0.0.3:0"});
    absl::StrAppend(&target, i > 0 ? "," : "", replicas[i]->address());
  }
  const PlannerClient planner(target);
  const Questions questions;
  std::vector<std::jthread> callers(4);
  for (std::jthread& caller : callers) {
    caller = std::jthread([&](const std::stop_token& stop) {
      while (!stop.stop_requested()) questions.ExpectTheSameAnswers(planner);
    });
  }
  const auto await_calls = [](const ServerProcess& replica) {
    const double before = replica.Metric(kStarted);
    WaitUntil([&] { return replica.Metric(kStarted) >= before + 10; });
  };

  for (const auto& replica : replicas) await_calls(*replica);
  for (auto& replica : replicas) {
    const std::vector<std::string> flags = {"--listen=" + replica->address()};
    EXPECT_EQ(replica->Stop(SIGTERM).exit_code, 0);
    await_calls(replica.emplace(flags));
    questions.ExpectTheSameAnswers(PlannerClient(replica->address()));
  }
  replicas[0]->Stop(SIGKILL);
  await_calls(*replicas[1]);
  await_calls(*replicas[2]);
}

// Calls with no retries, each on a thread of its own.
class Crowd {
 public:
  Crowd(const ServerProcess& server, const v1::PartitionRequest& request, int size) {
    client::ClientOptions options;
    options.max_attempts = 1;
    const PlannerClient planner = PlannerClient::Create(server.address(), options).value();
    for (int i = 0; i < size; ++i) {
      calls_.push_back(std::async(std::launch::async, [planner, &request] {
        return planner.Partition(request, kNoTimeout).status();
      }));
    }
    WaitUntil([&] { return server.Metric(kStarted) == size; });
  }

  std::vector<absl::Status> Wait() {
    std::vector<absl::Status> statuses;
    statuses.reserve(calls_.size());
    for (auto& call : calls_) statuses.push_back(call.get());
    return statuses;
  }

 private:
  std::vector<std::future<absl::Status>> calls_;
};

TEST(DrainTest, SigtermLosesNoAcceptedCall) {
  ServerProcess server({"--cores=1", "--drain_timeout=1000"});
  const v1::PartitionRequest request = BranchyRequest(20'000);
  Crowd crowd(server, request, 4);
  EXPECT_EQ(server.Stop(SIGTERM).exit_code, 0);
  for (const absl::Status& status : crowd.Wait()) EXPECT_EQ(status, absl::OkStatus());
}

TEST(MemoryLimitTest, ASmallRequestForAHugePlanIsRefusedAndTheServerCarriesOn) {
  const ServerProcess server({"--memory_mib=128"});
  const PlannerClient planner(server.address());
  v1::RedistributeRequest request = MoveOne({4096, 4096}, {{"a", 900}}, {"a", ""}, {"", "a"});
  *request.mutable_target_mesh() = MeshOf({{"a", 900}}, 100);
  EXPECT_EQ(DetailsOf(planner.Redistribute(request, kNoTimeout).status()).reason,
            "MEMORY_LIMIT_EXCEEDED");
#ifndef __SANITIZE_ADDRESS__  // It keeps freed memory.
  EXPECT_LT(server.PeakBytes(), 128 << 20);
#endif
  request.add_for_devices(0);
  EXPECT_EQ(planner.Redistribute(request, kNoTimeout).status(), absl::OkStatus());
}

}  // namespace
}  // namespace shardplan
