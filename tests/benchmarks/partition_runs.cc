#include "tests/benchmarks/partition_runs.h"

#include "absl/strings/str_cat.h"
#include "client/cli/json.h"
#include "client/planner_client.h"
#include "core/planner.h"
#include "tests/processes/process.h"
#include "tests/processes/server_process.h"

namespace shardplan {
namespace {

template <typename Call>
void Time(benchmark::State& state, const Call& call) {
  absl::StatusOr<v1::PartitionResponse> response;
  while (state.KeepRunning()) response = call();
  if (!response.ok()) return state.SkipWithError(response.status().ToString());
  state.counters["gap"] = 100 * (response->objective() / response->lower_bound() - 1);
}

}  // namespace

void TimeInLibrary(benchmark::State& state, const v1::PartitionRequest& request) {
  Time(state, [&] { return Partition(request); });
}

void TimeOverGrpc(benchmark::State& state, const v1::PartitionRequest& request) {
  const ServerProcess server;
  const client::PlannerClient planner(server.address());
  // An empty request, which is refused, opens the connection.
  planner.Partition({}, absl::Minutes(1)).IgnoreError();
  Time(state, [&] { return planner.Partition(request, absl::Minutes(5)); });
  state.counters["server_MiB"] = static_cast<double>(server.PeakBytes()) / (1 << 20);
}

void TimeInCli(benchmark::State& state, const v1::PartitionRequest& request) {
  const std::string json = *cli::ToJson(request);
  while (state.KeepRunning()) {
    const Outcome outcome = Process({SHARDPLAN_CLI, "partition", "-"}, json).Wait();
    if (outcome.exit_code != 0) return state.SkipWithError(outcome.err);
  }
}

void RegisterPartition(const std::string& name, const std::function<v1::PartitionRequest()>& make,
                       bool with_cli) {
  const auto add = [&](std::string_view interface, auto* time) {
    benchmark::RegisterBenchmark(absl::StrCat("Partition/", name, "/", interface),
                                 [=](benchmark::State& state) { time(state, make()); })
        ->UseRealTime();
  };
  add("library", TimeInLibrary);
  add("grpc", TimeOverGrpc);
  if (with_cli) add("cli", TimeInCli);
}

}  // namespace shardplan
