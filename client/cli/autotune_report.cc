#include "client/cli/autotune_report.h"

#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "client/cli/autotune_summary.h"
#include "client/cli/hardware_summary.h"
#include "client/cli/lists.h"
#include "client/cli/provenance_report.h"
#include "client/cli/terminal.h"
#include "core/base/units.h"

namespace shardplan::cli {
namespace {

std::string CandidatesTable(const v1::AutoTuneResponse& response) {
  std::vector<Row> rows;
  for (const v1::Candidate& candidate : response.candidates()) {
    const v1::Parallelism& layout = candidate.parallelism();
    const bool is_hybrid = layout.zero_stage() > 0 && layout.data_shard() < layout.data();
    rows.push_back({
        {absl::StrCat(rows.size() + 1)},
        {absl::StrCat(layout.data())},
        {absl::StrCat(layout.tensor(), layout.sequence_parallel() ? "+sp" : "")},
        {absl::StrCat(layout.pipeline())},
        {absl::StrCat(layout.context())},
        {absl::StrCat(layout.expert())},
        {absl::StrCat(candidate.micro_batches(), " x ", layout.micro_batch_size())},
        {absl::StrCat(layout.zero_stage(),
                      is_hybrid ? absl::StrCat(" in ", layout.data_shard()) : "")},
        {EnumWords(v1::Recompute_Name(layout.recompute()))},
        {ScheduleOf(layout)},
        {FormatSeconds(candidate.step_seconds())},
        {absl::StrFormat("%.1f%%", 100 * candidate.model_flops_utilization())},
        {absl::StrCat(FormatBytes(candidate.memory().peak_bytes()),
                      candidate.fits() ? "" : " (does not fit)")},
    });
  }
  constexpr Align kRight = Align::kRight;
  return FormatTable({{"#", kRight},
                      {"DP", kRight},
                      {"TP"},
                      {"PP", kRight},
                      {"CP", kRight},
                      {"EP", kRight},
                      {"Batches", kRight},
                      {"ZeRO"},
                      {"Recompute"},
                      {"Schedule"},
                      {"Step", kRight},
                      {"MFU", kRight},
                      {"Peak", kRight}},
                     rows);
}

std::string StagesTable(const v1::Candidate& candidate, const HardwareSummary& hardware) {
  const bool of_graph = !candidate.stages().empty() && !candidate.stages(0).nodes().empty();
  std::vector<Column> columns = {
      {"Stage", Align::kRight}, {of_graph ? "Nodes" : "Layers", Align::kRight}, {"Devices"}};
  if (hardware.has_several_kinds()) columns.push_back({"Kind"});
  std::vector<Row> rows;
  for (const v1::Candidate::Stage& stage : candidate.stages()) {
    rows.push_back({{absl::StrCat(rows.size())},
                    {absl::StrCat(stage.layers() + stage.nodes_size())},
                    WrapList(NumberRanges({stage.devices().begin(), stage.devices().end()}))});
    if (hardware.has_several_kinds()) rows.back().push_back({hardware.KindsOf(stage.devices())});
  }
  return FormatTable(columns, rows);
}

std::string Details(const v1::Candidate& candidate, const HardwareSummary& hardware) {
  const v1::Candidate::Times& times = candidate.times();
  const v1::Memory& memory = candidate.memory();
  const int devices = candidate.mesh().devices_size();
  std::string text = absl::StrCat("\nCandidate 1, on ", devices, " devices");
  if (const std::string idle = hardware.Idle(devices); !idle.empty())
    absl::StrAppend(&text, " (", idle, ")");
  if (candidate.tokens_per_second() > 0)
    absl::StrAppend(&text, ", about ", Thousands(candidate.tokens_per_second()),
                    " tokens a second");
  absl::StrAppendFormat(
      &text, "\nTime         compute %s, recompute %s, communication %s, bubble %s, optimizer %s\n",
      FormatSeconds(times.compute_seconds()), FormatSeconds(times.recompute_seconds()),
      FormatSeconds(times.communication_seconds()), FormatSeconds(times.bubble_seconds()),
      FormatSeconds(times.optimizer_seconds()));
  absl::StrAppendFormat(&text,
                        "Memory       weights %s, gradients %s, optimizer %s, activations %s,\n    "
                        "         buffers %s, of %s\n\n",
                        FormatBytes(memory.parameter_bytes()), FormatBytes(memory.gradient_bytes()),
                        FormatBytes(memory.optimizer_bytes()),
                        FormatBytes(memory.activation_bytes()), FormatBytes(memory.buffer_bytes()),
                        FormatBytes(memory.capacity_bytes()));
  text += StagesTable(candidate, hardware);
  if (!candidate.has_launch()) return text;
  return absl::StrCat(text, "\nLaunch ", devices, " ranks of ",
                      Printable(candidate.launch().trainer_version()), " with:\n  ",
                      absl::StrJoin(LaunchLines(candidate.launch()), "\n  "), "\n");
}

std::string InputLines(const v1::InputPlan& plan, int host) {
  std::string text = absl::StrCat("Input pipeline on hosts[", host, "]: ");
  if (plan.has_batches_per_second()) {
    absl::StrAppendFormat(&text, "%.4g batches a second for each copy, ",
                          plan.batches_per_second());
  }
  absl::StrAppend(&text, FormatBytes(plan.memory_bytes()), " in all\n");
  if (plan.has_batches_per_second()) {
    absl::StrAppend(&text, "Bottleneck   ", BottleneckOf(plan),
                    plan.has_meets_target() && !plan.meets_target() ? "; MISSES the target" : "",
                    "\n");
  }
  if (plan.has_pool()) {
    return absl::StrCat(text, "DataLoader   num_workers=", plan.pool().workers(),
                        ", prefetch_factor=", plan.pool().prefetch(), "\n");
  }
  std::vector<Row> rows;
  for (const v1::InputPlan::Allocation& each : plan.operators()) {
    rows.push_back(
        {{each.name()}, {absl::StrCat(each.workers())}, {absl::StrCat(each.prefetch())}});
  }
  return text +
         FormatTable({{"Operator"}, {"Workers", Align::kRight}, {"Prefetch", Align::kRight}}, rows);
}

}  // namespace

std::string AutoTuneReport(const v1::AutoTuneRequest& request,
                           const v1::AutoTuneResponse& response) {
  std::string report;
  if (!response.candidates().empty()) {
    report =
        absl::StrCat(CandidatesTable(response),
                     Details(response.candidates(0), HardwareSummary(request.inventory())), "\n");
  }
  for (int host = 0; host < response.input_plans_size(); ++host) {
    const v1::InputPlan& plan = response.input_plans(host);
    if (plan.has_pool() || !plan.operators().empty())
      absl::StrAppend(&report, InputLines(plan, host), "\n");
  }
  return report + ProvenanceReport(response.provenance());
}

}  // namespace shardplan::cli
