#include "tests/fit/published_runs.h"

#include <algorithm>
#include <array>
#include <fstream>
#include <iostream>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "shardplan/v1/autotune.pb.h"

namespace shardplan::autotune {
namespace {

using Row = std::map<std::string, std::string, std::less<>>;

// Cards that the catalog lacks, with their makers' fp32 and memory peaks.
struct Card {
  std::string_view kind;
  double flops;
  double bandwidth;
};
constexpr auto kCards = std::to_array<Card>(
    {{"RTX-3090", 35.6e12, 936e9}, {"Titan-RTX", 16.3e12, 672e9}, {"RTX-2080", 13.4e12, 616e9}});

std::vector<std::string> Cells(std::string_view line) {
  std::vector<std::string> cells(1);
  bool quoted = false;
  for (const char letter : absl::StripTrailingAsciiWhitespace(line)) {
    if (letter == '"') {
      quoted = !quoted;
    } else if (letter == ',' && !quoted) {
      cells.emplace_back();
    } else {
      cells.back() += letter;
    }
  }
  return cells;
}

int Count(const Row& row, const std::string& column, int if_empty = 0) {
  return row.at(column).empty() ? if_empty : std::stoi(row.at(column));
}

// The sources state none of these figures: 70% of the peaks, PCIe 3 and 10 Gb/s Ethernet are
// guesses.
void AddCards(v1::Inventory& inventory) {
  for (const Card& card : kCards) {
    v1::Host& host = *inventory.add_hosts();
    host.set_count(8);
    host.mutable_network()->set_bytes_per_second(1.25e9);
    v1::Device& device = *host.add_devices();
    device.set_kind(card.kind);
    device.set_count(8);
    device.set_memory_bytes(int64_t{24} << 30);
    device.set_flops_per_second(0.7 * card.flops);
    device.set_memory_bytes_per_second(0.7 * card.bandwidth);
    device.mutable_link()->set_bytes_per_second(0.7 * 16e9);
  }
}

void AddHosts(const Row& row, v1::Inventory& inventory) {
  const std::string& chip = row.at("gpu_kind");
  const std::string& network = row.at("network");
  v1::Host& host = *inventory.add_hosts();
  host.set_count(std::max(1, Count(row, "gpus") / 8));
  // Where a row states no network, these are guesses: 400 Gb/s for each GPU of NVIDIA's own recent
  // clusters, and half of that elsewhere.
  const bool is_fast = network == "EFA" || absl::StrContains(network, "400 Gb/s per GPU") ||
                       row.at("source") == "megatron-bridge";
  host.mutable_network()->set_bytes_per_second(is_fast                            ? 400e9
                                               : network.starts_with("Omni-Path") ? 50e9
                                                                                  : 200e9);
  host.mutable_network()->set_latency_seconds(5e-6);
  v1::Device& device = *host.add_devices();
  device.set_kind(chip == "A100" ? absl::StrCat("a100-sxm-", row.at("gpu_mem_gb"), "gb") : chip);
  device.set_count(8);
  // The catalog has no such H100. It keeps back as much as of any other.
  if (row.at("gpu_mem_gb") == "96") device.set_memory_bytes(int64_t{85} << 30);
}

void FillJob(const Row& row, v1::TrainingJob& job) {
  v1::Transformer& model = *job.mutable_transformer();
  model.set_sequence_length(Count(row, "seq"));
  model.set_layers(Count(row, "layers"));
  model.set_hidden_size(Count(row, "hidden"));
  model.set_ffn_size(Count(row, "ffn"));
  model.set_heads(Count(row, "heads"));
  model.set_kv_heads(Count(row, "kv_heads"));
  model.set_head_size(Count(row, "head_dim"));
  model.set_vocab_size(Count(row, "vocab"));
  model.set_experts(Count(row, "experts"));
  model.set_experts_per_token(Count(row, "top_k"));
  model.set_gated_mlp(Count(row, "gated_mlp") == 1);
  model.set_tied_embeddings(Count(row, "tied", 1) == 1);
  model.set_flash_attention(Count(row, "flash_attention", 1) == 1);
  if (absl::StrContains(row.at("precision"), "fp8")) model.set_matmul_dtype("fp8");
  if (row.at("precision") == "fp32") model.set_dtype("f32");
  job.set_global_batch_size(Count(row, "global_batch"));

  v1::Parallelism& fixed = *job.mutable_fixed();
  fixed.set_data(Count(row, "dp"));
  fixed.set_tensor(Count(row, "tp"));
  fixed.set_pipeline(Count(row, "pp"));
  fixed.set_context(Count(row, "cp"));
  fixed.set_expert(Count(row, "ep"));
  fixed.set_virtual_stages(Count(row, "virtual_stages", 1));
  fixed.set_micro_batch_size(Count(row, "micro_batch", 1));
  fixed.set_zero_stage(Count(row, "zero_stage", 1));
  // TorchTitan's FSDP keeps weights and gradients whole for as long as a pipeline's step lasts.
  if (row.at("framework") == "torchtitan" && fixed.pipeline() > 1) fixed.set_zero_stage(1);
  fixed.set_sequence_parallel(Count(row, "sequence_parallel", 1) == 1);
  v1::Recompute recompute = v1::NONE;
  if (row.at("recompute") == "full") recompute = v1::FULL;
  if (row.at("recompute") == "selective") recompute = v1::SELECTIVE;
  fixed.set_recompute(recompute);
  fixed.set_schedule(fixed.virtual_stages() > 1 ? v1::INTERLEAVED : v1::ONE_F_ONE_B);
  for (const std::string_view layers :
       absl::StrSplit(row.at("stage_layers"), '|', absl::SkipEmpty())) {
    fixed.add_layers_per_stage(std::stoi(std::string(layers)));
  }
}

// Empty if AutoTune has no rules for it.
std::string_view TrainerOf(const Row& row) {
  const std::string& framework = row.at("framework");
  if (framework == "megatron-lm" || framework.starts_with("megatron-bridge")) return "megatron";
  return framework == "torchtitan" ? "torchtitan" : "";
}

// From "A+B|C+C": the kinds of each stage's replicas, each replica on a host of its own.
Arrangement ArrangementOf(const Row& row) {
  Arrangement arrangement;
  for (const std::string_view stage : absl::StrSplit(row.at("stage_gpus"), '|')) {
    Site& site = arrangement.sites.emplace_back();
    site.host_devices = Count(row, "tp");
    for (const std::string_view kind : absl::StrSplit(stage, '+')) {
      site.types.emplace_back(std::ranges::find(kCards, kind, &Card::kind) - kCards.begin());
    }
    arrangement.next_is_remote.push_back(true);
  }
  return arrangement;
}

std::optional<PublishedRun> RunOf(const Row& row, bool name_trainers) {
  const std::string& chip = row.at("gpu_kind");
  const bool is_mixed = chip == "mixed";
  const bool is_known = is_mixed || chip == "A100" || FindInCatalog(chip) != nullptr;
  const bool has_outcome = !row.at("step_s").empty() || row.at("oom") == "1";
  if (!is_known || !has_outcome || !row.at("flag").empty() || row.at("heads").empty() ||
      row.at("precision").empty() || row.at("precision") == "nvfp4") {
    return std::nullopt;
  }
  v1::AutoTuneRequest request;
  if (is_mixed) {
    AddCards(*request.mutable_inventory());
  } else {
    AddHosts(row, *request.mutable_inventory());
  }
  FillJob(row, *request.mutable_job());
  if (name_trainers) request.mutable_job()->set_trainer(TrainerOf(row));
  std::vector<std::string> assumptions;
  absl::StatusOr<Job> job = ReadJob(request, assumptions);
  if (!job.ok()) {
    if (row.at("oom") == "0")
      std::cerr << "refused " << row.at("id") << ": " << job.status().message() << '\n';
    return std::nullopt;
  }
  PublishedRun run;
  run.id = row.at("id");
  run.source = row.at("source");
  run.sweep = row.at("group");
  run.model = absl::StrCat(request.job().transformer().SerializeAsString(), chip,
                           row.at("gpu_mem_gb"), "/", job->batch, request.job().trainer());
  run.job = *std::move(job);
  if (is_mixed) run.arrangement = ArrangementOf(row);
  if (row.at("oom") == "0") run.step_seconds = std::stod(row.at("step_s"));
  return run;
}

}  // namespace

std::vector<PublishedRun> ReadPublishedRuns(const std::string& path, bool name_trainers) {
  std::ifstream file(path);
  std::string line;
  std::getline(file, line);
  const std::vector<std::string> columns = Cells(line);
  std::vector<PublishedRun> runs;
  while (std::getline(file, line)) {
    const std::vector<std::string> cells = Cells(line);
    Row row;
    for (size_t index = 0; index < columns.size(); ++index) row[columns[index]] = cells.at(index);
    if (std::optional<PublishedRun> run = RunOf(row, name_trainers))
      runs.push_back(*std::move(run));
  }
  return runs;
}

}  // namespace shardplan::autotune
