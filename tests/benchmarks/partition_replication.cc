// PER_PART replication beside WHOLE_PIPELINE, and beside PipeDream's optimiser.
#include <sys/resource.h>

#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include "absl/flags/flag.h"
#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/substitute.h"
#include "benchmark/benchmark.h"
#include "client/cli/json.h"
#include "core/planner.h"
#include "tests/benchmarks/registry.h"
#include "tests/benchmarks/replication_files.h"
#include "tests/processes/process.h"
#include "tests/testing/graphs.h"
#include "tests/testing/text_proto.h"

ABSL_FLAG(std::string, pipedream_profiles, "", "A folder of PipeDream's profiles (*.graph.txt).");
ABSL_FLAG(std::vector<std::string>, pipedream_optimizer, {},
          "The command that runs optimizer_graph_hierarchical.py, with commas between its words.");
ABSL_FLAG(int, pipedream_micro_batches, 4,
          "In a step, for each device. PipeDream never drains its pipeline, which hundreds mimic.");
ABSL_FLAG(std::string, piper_files, "", "A folder of Piper's inputs (*.json).");

namespace shardplan {
namespace {

v1::PartitionRequest PerPart(const v1::PartitionRequest& request) {
  return With(request, "throughput { replication: PER_PART }");
}

// `gap` is in percent; `of_whole` is the objective over that of WHOLE_PIPELINE.
void TimePerPart(benchmark::State& state, const v1::PartitionRequest& request) {
  absl::StatusOr<v1::PartitionResponse> response;
  while (state.KeepRunning()) response = Partition(request);
  if (!response.ok()) return state.SkipWithError(response.status().ToString());
  state.counters["parts"] = response->parts_size();
  state.counters["objective"] = response->objective();
  state.counters["gap"] = 100 * (response->objective() / response->lower_bound() - 1);
  const auto whole = Partition(With(request, "throughput { replication: WHOLE_PIPELINE }"));
  if (whole.ok()) state.counters["of_whole"] = response->objective() / whole->objective();
}

double ChildrensCpuSeconds() {
  rusage usage = {};
  getrusage(RUSAGE_CHILDREN, &usage);
  return usage.ru_utime.tv_sec + usage.ru_stime.tv_sec +
         1e-6 * (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec);
}

// The optimiser's plan, on consecutive devices.
std::vector<v1::Part> RunPipeDream(const std::string& profile, int devices) {
  std::string folder = std::filesystem::temp_directory_path() / "pipedream-XXXXXX";
  CHECK(mkdtemp(folder.data()) != nullptr);
  std::vector<std::string> command = absl::GetFlag(FLAGS_pipedream_optimizer);
  command.insert(command.end(), {"-f", profile, "-n", absl::StrCat(devices), "-o", folder});
  const Outcome outcome = Process(command).Wait();
  CHECK_EQ(outcome.exit_code, 0) << outcome.err;

  // It prints "(start, end) seconds replicas" for each stage.
  std::vector<v1::Part> parts;
  int device = 0;
  for (const std::string_view line : absl::StrSplit(outcome.out, '\n')) {
    const std::vector<std::string> words = absl::StrSplit(line, ' ');
    if (!line.starts_with('(') || words.size() != 4) continue;
    v1::Part& part = parts.emplace_back();
    while (part.devices_size() < std::stoi(words[3])) part.add_devices(device++);
  }
  const PipeDreamFile plan = ReadPipeDreamFile(absl::StrCat(folder, "/gpus=", devices, ".txt"));
  for (const auto& [node, stage] : plan.stages) parts.at(stage).add_nodes(node);
  std::erase_if(parts, [](const v1::Part& part) { return part.nodes().empty(); });
  std::filesystem::remove_all(folder);
  return parts;
}

// With the optimiser's defaults: links of 1 GB/s, and no limit on memory. `peer` is its plan's step
// over ours.
void ComparePipeDream(benchmark::State& state, const std::string& profile, int devices) {
  v1::PartitionRequest request = PerPart(
      TrainingRequest(ReadPipeDreamFile(profile).graph, OneHost(devices, int64_t{1} << 50, 1e9),
                      absl::GetFlag(FLAGS_pipedream_micro_batches) * devices));
  TimePerPart(state, request);
  if (absl::GetFlag(FLAGS_pipedream_optimizer).empty()) return;
  const double before = ChildrensCpuSeconds();
  const std::vector<v1::Part> parts = RunPipeDream(profile, devices);
  state.counters["peer_cpu_s"] = ChildrensCpuSeconds() - before;
  request.mutable_fixed_parts()->Assign(parts.begin(), parts.end());
  const auto peer = Partition(request);
  if (!peer.ok()) return state.SkipWithError(peer.status().ToString());
  state.counters["peer"] = peer->objective() / state.counters["objective"];
}

void RegisterPipeDream(const std::string& folder) {
  std::set<std::filesystem::path> paths;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) paths.insert(entry.path());
  for (const std::filesystem::path& path : paths) {
    if (!path.string().ends_with(".graph.txt")) continue;
    for (const int devices : {4, 8, 16}) {
      benchmark::RegisterBenchmark(
          absl::StrCat("PerPart/pipedream/", path.stem().stem().string(), "/devices:", devices),
          ComparePipeDream, path.string(), devices)
          ->Iterations(3);
    }
  }
}

void RegisterPiper(const std::string& name, int devices, double gibibytes) {
  const auto run = [=](benchmark::State& state) {
    google::protobuf::Struct workload;
    CHECK_OK(cli::ReadJson(absl::StrCat(absl::GetFlag(FLAGS_piper_files), "/", name, ".json"),
                           workload));
    const auto micro_batches = static_cast<int>(workload.fields().at("mbsInBatch").number_value());
    const v1::PartitionRequest request = TrainingRequest(
        FromPiperFile(workload),
        OneHost(devices, static_cast<int64_t>(gibibytes * 0x1p30), 25 * 0x1p30), micro_batches);
    TimePerPart(
        state,
        PerPart(With(request, "training { optimizer { gradient_bytes: 2 state_bytes: 0 } }")));
    state.counters["per_sample"] = state.counters["objective"] / micro_batches;
  };
  benchmark::RegisterBenchmark(
      absl::StrCat("PerPart/piper/", name, "/devices:", devices, ",GiB:", gibibytes), run)
      ->Iterations(2);
}

void RegisterTransformer(const std::string& name, std::string_view shape,
                         const std::vector<std::string_view>& kinds, int hosts_each) {
  std::string hosts;
  for (const std::string_view kind : kinds) {
    absl::SubstituteAndAppend(&hosts,
                              "hosts { count: $0 devices { kind: '$1' count: 8 } network { "
                              "bytes_per_second: 2e11 latency_seconds: 5e-6 } }",
                              hosts_each, kind);
  }
  for (const char* workload : {"training", "inference"}) {
    const auto request = FromText<v1::PartitionRequest>(absl::Substitute(
        "transformer { $0 kv_heads: 8 vocab_size: 128256 sequence_length: 4096 } inventory { $1 } "
        "$2 {}",
        shape, hosts, workload));
    benchmark::RegisterBenchmark(absl::StrCat("PerPart/", name, "/", workload), TimePerPart,
                                 PerPart(request))
        ->Iterations(2);
  }
}

const AfterFlags kReplicationBenchmarks([] {
  constexpr char k8B[] = "layers: 32 hidden_size: 4096 ffn_size: 14336 heads: 32";
  constexpr char k70B[] = "layers: 80 hidden_size: 8192 ffn_size: 28672 heads: 64";
  RegisterTransformer("8B,devices:24", k8B, {"h100-sxm"}, 3);
  RegisterTransformer("8B,2_kinds,devices:16", k8B, {"h100-sxm", "a100-sxm-80gb"}, 1);
  RegisterTransformer("70B,devices:256", k70B, {"h100-sxm"}, 32);
  RegisterTransformer("70B,4_kinds,devices:256", k70B,
                      {"h100-sxm", "a100-sxm-80gb", "h200-sxm", "l40s"}, 8);
  RegisterTransformer("70B,devices:16384", k70B, {"h100-sxm"}, 2048);

  if (!absl::GetFlag(FLAGS_pipedream_profiles).empty()) {
    RegisterPipeDream(absl::GetFlag(FLAGS_pipedream_profiles));
  }
  if (absl::GetFlag(FLAGS_piper_files).empty()) return;
  for (const int devices : {8, 32, 128, 512}) RegisterPiper("bert32a100", devices, 8);
  for (const char* name : {"bert32a100", "gnmt", "resnet"}) RegisterPiper(name, 10, 74.5);
  RegisterPiper("gnmt", 4, 1.2);
  // Piper fits these in 2 to 4 GiB: it shards operators, and counts no tensor that a part receives.
  RegisterPiper("bert32a100", 64, 3);
  for (const int devices : {8, 32}) RegisterPiper("resnet", devices, 6);
});

}  // namespace
}  // namespace shardplan
