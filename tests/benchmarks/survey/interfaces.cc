#include "tests/benchmarks/survey/interfaces.h"

#include <algorithm>
#include <chrono>
#include <utility>
#include <vector>

#include "absl/flags/flag.h"
#include "absl/log/check.h"
#include "benchmark/benchmark.h"
#include "client/cli/json.h"
#include "client/planner_client.h"
#include "core/planner.h"
#include "server/gap.h"
#include "tests/processes/process.h"
#include "tests/processes/scratch_folder.h"
#include "tests/processes/server_process.h"

ABSL_FLAG(bool, library_only, false, "Leave the other interfaces out of the survey.");
ABSL_FLAG(std::string, python, "", "An interpreter that has the shardplan package.");

namespace shardplan {
namespace {

// Of at least one call, and of more while they are quick.
double MedianSeconds(const std::function<void()>& call) {
  constexpr double kEnoughSeconds = 0.25;
  constexpr size_t kEnoughCalls = 21;
  std::vector<double> times;
  for (double total = 0; total < kEnoughSeconds && times.size() < kEnoughCalls;) {
    const auto start = std::chrono::steady_clock::now();
    call();
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    total += times.emplace_back(time.count());
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

std::string OutputOf(std::vector<std::string> command, std::string_view input) {
  Outcome outcome = Process(std::move(command), input).Wait();
  CHECK_EQ(outcome.exit_code, 0) << outcome.err;
  return std::move(outcome.out);
}

template <typename Request, typename Response>
struct Rpc {
  std::string name;
  absl::StatusOr<Response> (*local)(const Request&, const Cancellation&);
  absl::StatusOr<Response> (client::PlannerClient::*remote)(const Request&, absl::Duration) const;

  void Time(benchmark::State& state, const Request& request) const {
    absl::StatusOr<Response> response;
    while (state.KeepRunning()) {
      state.SetIterationTime(MedianSeconds([&] { response = local(request, Cancellation()); }));
    }
    if (!response.ok()) return state.SkipWithError(response.status().ToString());
    if (const auto gap = server::GapOf(*response)) state.counters["gap"] = 100 * *gap;
    if (!absl::GetFlag(FLAGS_library_only)) TimeOtherInterfaces(state.counters, request);
  }

  void TimeOtherInterfaces(benchmark::UserCounters& counters, const Request& request) const {
    const std::string json = *cli::ToJson(request);
    counters["cli_ms"] = 1e3 * MedianSeconds([&] { OutputOf({SHARDPLAN_CLI, name, "-"}, json); });
    const ScratchFolder scratch;
    const std::string file = scratch.Write("request.binpb", request.SerializeAsString());
    counters["cli_binary_ms"] =
        1e3 * MedianSeconds([&] { OutputOf({SHARDPLAN_CLI, name, file}, ""); });

    const ServerProcess server;
    const client::PlannerClient planner(server.address());
    (planner.*remote)({}, absl::Minutes(1)).IgnoreError();  // Opens the connection.
    counters["grpc_ms"] =
        1e3 * MedianSeconds([&] { CHECK_OK((planner.*remote)(request, absl::Minutes(5))); });
    counters["server_MiB"] = static_cast<double>(server.PeakBytes()) / (1 << 20);

    const std::string python = absl::GetFlag(FLAGS_python);
    if (python.empty()) return;
    counters["python_ms"] = std::stod(OutputOf({python, TIME_PYTHON_CLIENT, server.address(), name},
                                               request.SerializeAsString()));
  }

  void Register(const std::string& workload, std::function<Request()> make) const {
    benchmark::RegisterBenchmark(
        "Survey/" + workload,
        [rpc = *this, make = std::move(make)](benchmark::State& state) { rpc.Time(state, make()); })
        ->UseManualTime()
        ->Iterations(1);
  }
};

}  // namespace

void Survey(const std::string& name, std::function<v1::PartitionRequest()> make) {
  Rpc{"partition", Partition, &client::PlannerClient::Partition}.Register(name, std::move(make));
}

void Survey(const std::string& name, std::function<v1::RedistributeRequest()> make) {
  Rpc{"redistribute", Redistribute, &client::PlannerClient::Redistribute}.Register(name,
                                                                                   std::move(make));
}

void Survey(const std::string& name, std::function<v1::AutoTuneRequest()> make) {
  Rpc{"autotune", AutoTune, &client::PlannerClient::AutoTune}.Register(name, std::move(make));
}

}  // namespace shardplan
