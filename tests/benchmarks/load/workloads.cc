#include "tests/benchmarks/load/workloads.h"

#include <cstdint>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "shardplan/v1/autotune.pb.h"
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

Workload Branchy(int nodes) {
  return Of(absl::StrCat("Partition, ", nodes, " nodes"),
            InferenceRequest(BranchyGraph(nodes, 3, 1), FastHost(16)));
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

std::vector<Workload> Heavy() { return {Branchy(20'000), Tune405B()}; }

std::vector<Workload> Assorted() {
  return {Of("Llama-3-8B", OnHosts<v1::PartitionRequest>(16, kLlama8B)),
          Of("an exchange", Transposition(32)),
          Of("no model", v1::PartitionRequest()),
          Of("no plan", OnHosts<v1::PartitionRequest>(8, kLlama405B)),
          {"malformed", "/shardplan.v1.Planner/AutoTune", "\xFF\xFF\xFF"}};
}

std::vector<Workload> Huge() {
  auto deep = OnHosts<v1::PartitionRequest>(16384, kLlama8B);
  deep.mutable_transformer()->set_layers(1024);
  v1::RedistributeRequest for_one_rank = Transposition(4096);
  for_one_rank.add_for_devices(0);
  auto graph_job = FromText<v1::AutoTuneRequest>("job { global_batch_size: 64 }");
  *graph_job.mutable_inventory() = FastHost(8);
  *graph_job.mutable_job()->mutable_graph() = BranchyGraph(20'000, 3, 1);
  return {Of("Partition, 1024 layers on 16,384 devices", deep),
          Branchy(100'000),
          Branchy(1'000'000),
          Of("Redistribute, 16M transfers, one rank's", for_one_rank),
          Of("Redistribute, 1M transfers, all listed", Transposition(990)),
          Tune405B(),
          Of("AutoTune, 20000 nodes", graph_job)};
}

}  // namespace shardplan::load
