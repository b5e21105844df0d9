#include "tests/benchmarks/load/workloads.h"

#include <algorithm>
#include <cstdint>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "shardplan/v1/autotune.pb.h"
#include "tests/testing/fusion_graphs.h"
#include "tests/testing/graphs.h"
#include "tests/testing/moves.h"
#include "tests/testing/text_proto.h"

namespace shardplan::load {
namespace {

constexpr char kLlama8B[] =
    "transformer { layers: 32 hidden_size: 4096 ffn_size: 14336 heads: 32 kv_heads: 8 "
    "vocab_size: 128256 sequence_length: 4096 }";
constexpr char kLlama405B[] =
    "transformer { layers: 126 hidden_size: 16384 ffn_size: 53248 heads: 128 kv_heads: 8 "
    "vocab_size: 128256 sequence_length: 8192 }";

Workload Of(std::string name, const google::protobuf::Message& request) {
  return {std::move(name),
          absl::StrCat("/shardplan.v1.Planner/",
                       absl::StripSuffix(request.GetDescriptor()->name(), "Request")),
          request.SerializeAsString()};
}

template <typename Request>
Request OnHosts(int devices, std::string_view text) {
  auto request = FromText<Request>(text);
  *request.mutable_inventory() = HostsOfEight(devices);
  return request;
}

v1::Inventory FastHost(int devices) { return OneHost(devices, int64_t{1} << 50, 1e11); }

// A goal's name, and the fields that ask for it.
using Goal = std::pair<std::string_view, std::string_view>;

constexpr Goal kPipeline = {"throughput", "inference {} throughput { replication: NONE }"};
constexpr Goal kLatency = {"latency", "inference {} latency {}"};
constexpr Goal kGoals[] = {
    kPipeline,
    {"training", "training {}"},
    {"PER_PART", "inference {} throughput { replication: PER_PART }"},
    {"shared devices", "inference {} throughput { max_parts_per_device: 4 }"},
    {"interleaved", "training {} throughput { max_parts_per_device: 4 }"},
    {"fit", "inference {} fit {}"},
    kLatency};

// Its weights need half of the devices.
Workload Branchy(int nodes, const Goal& goal) {
  constexpr int kDevices = 16;
  constexpr int64_t kWeightBytes = 1 << 30;
  auto request = FromText<v1::PartitionRequest>(goal.second);
  v1::Graph& graph = *request.mutable_graph() = BranchyGraph(nodes, 3, 1);
  const int stride = std::max(1, nodes / 1000);
  for (int node = 0; node < nodes; node += stride) {
    AddWeight(graph, *graph.mutable_nodes(node), absl::StrCat("w", node), kWeightBytes,
              v1::Tensor::CONSTANT);
  }
  *request.mutable_inventory() =
      OneHost(kDevices, nodes / stride * kWeightBytes / (kDevices / 2), 1e11);
  return Of(absl::StrCat("Partition, ", goal.first, ", ", nodes, " nodes"), request);
}

// A short request for much work.
Workload Deep(const Goal& goal) {
  auto request = OnHosts<v1::PartitionRequest>(16384, absl::StrCat(kLlama8B, goal.second));
  request.mutable_transformer()->set_layers(1024);
  return Of(absl::StrCat("Partition, ", goal.first, ", 1024 layers"), request);
}

Workload Tune405B() {
  return Of("AutoTune, 405B on 16,384 devices",
            OnHosts<v1::AutoTuneRequest>(
                16384, absl::StrCat("job { global_batch_size: 2048 ", kLlama405B, "}")));
}

// Rows to columns on other devices, so that each sends to all.
v1::RedistributeRequest Transposition(int devices) {
  v1::RedistributeRequest request =
      MoveOne({1 << 16, 1 << 16}, {{"a", devices}}, {"a", ""}, {"", "a"});
  *request.mutable_target_mesh() = MeshOf({{"a", devices}}, devices);
  request.clear_inventory();
  return request;
}

}  // namespace

Workload Empty() { return {"health check", "/grpc.health.v1.Health/Check", ""}; }

std::vector<Workload> Small() {
  v1::RedistributeRequest move = MoveOne({8, 8}, {{"a", 2}, {"b", 2}}, {"a", "b"}, {"b", ""});
  move.clear_inventory();
  return {Of("Partition", InferenceRequest(ChainGraph({1, 2, 3, 4}, 256), FastHost(2))),
          Of("Redistribute", move),
          Of("AutoTune", FromText<v1::AutoTuneRequest>(R"pb(
               inventory { hosts { cpu_cores: 8 memory_bytes: 17179869184 } }
               input_pipeline {
                 operators { name: "read" kind: SOURCE cpu_seconds: 0.001 }
                 operators { name: "decode" kind: MAP cpu_seconds: 0.01 }
               }
             )pb"))};
}

std::vector<Workload> Heavy() {
  return {Branchy(20'000, kPipeline), Branchy(100, kLatency), Tune405B()};
}

std::vector<Workload> Assorted() {
  return {Of("Llama-3-8B", OnHosts<v1::PartitionRequest>(16, kLlama8B)),
          Of("an exchange", Transposition(32)),
          Of("no model", v1::PartitionRequest()),
          Of("no plan", OnHosts<v1::PartitionRequest>(8, kLlama405B)),
          {"malformed", "/shardplan.v1.Planner/AutoTune", "\xFF\xFF\xFF"}};
}

std::vector<Workload> Huge(int nodes) {
  std::vector<Workload> all;
  for (const Goal& goal : kGoals) {
    all.push_back(Deep(goal));
    all.push_back(Branchy(nodes, goal));
  }
  all.push_back(Of(absl::StrCat("Partition, fusion, ", nodes, " nodes"),
                   FusionRequest(RandomOperators(nodes, 20, 5, 1))));

  v1::RedistributeRequest for_one_rank = Transposition(4096);
  for_one_rank.add_for_devices(0);
  all.push_back(Of("Redistribute, 16M transfers, one rank's", for_one_rank));
  all.push_back(Of("Redistribute, 1M transfers, all listed", Transposition(990)));

  auto graph_job = FromText<v1::AutoTuneRequest>("job { global_batch_size: 64 }");
  *graph_job.mutable_inventory() = FastHost(8);
  *graph_job.mutable_job()->mutable_graph() = BranchyGraph(nodes, 3, 1);
  all.push_back(Tune405B());
  all.push_back(Of(absl::StrCat("AutoTune, ", nodes, " nodes"), graph_job));
  return all;
}

}  // namespace shardplan::load
