#include "client/cli/partition_report.h"

#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "client/cli/lists.h"
#include "client/cli/plan_summary.h"
#include "client/cli/provenance_report.h"
#include "client/cli/terminal.h"
#include "core/base/units.h"

namespace shardplan::cli {
namespace {

constexpr int kShownKernels = 20;
constexpr Align kRight = Align::kRight;

std::string PartsTable(const v1::PartitionResponse& plan, const HardwareSummary& hardware,
                       bool has_starts) {
  const bool has_times = HasTimes(plan);
  const bool has_kinds = hardware.has_several_kinds();
  std::vector<Column> columns = {{"Part", kRight}, {"Devices"}};
  if (has_kinds) columns.push_back({"Kind"});
  columns.insert(columns.end(), {{"Contents"}, {"Nodes", kRight}});
  if (plan.has_training()) columns.push_back({"Recompute"});
  if (has_starts) columns.push_back({"Start", kRight});
  if (has_times) columns.insert(columns.end(), {{"Compute", kRight}, {"Transfer", kRight}});
  columns.push_back({"Peak / capacity", kRight});
  std::vector<Row> rows;
  for (const v1::Part& part : plan.parts()) {
    Cell devices = WrapList(NumberRanges({part.devices().begin(), part.devices().end()}));
    if (part.threads() > 0) {
      absl::StrAppend(&devices.back(), " (", part.threads(), " of its cores)");
    }
    Row row = {{absl::StrCat(rows.size())}, devices};
    if (has_kinds) row.push_back({hardware.KindsOf(part.devices())});
    row.push_back(Contents(part));
    row.push_back({absl::StrCat(part.nodes_size())});
    if (plan.has_training()) row.push_back({part.recompute() == v1::FULL ? "yes" : "no"});
    if (has_starts) row.push_back({FormatSeconds(part.start_seconds())});
    if (has_times) {
      row.push_back({FormatSeconds(part.compute_seconds())});
      row.push_back({FormatSeconds(part.transfer_seconds())});
    }
    row.push_back({absl::StrCat(FormatBytes(part.memory().peak_bytes()), " / ",
                                FormatBytes(part.memory().capacity_bytes()))});
    rows.push_back(std::move(row));
  }
  return FormatTable(columns, rows);
}

std::string Placement(const v1::PartitionResponse& plan, const PlanSummary& summary) {
  std::string lines = absl::StrCat("\nDevices      ", summary.devices);
  if (!summary.devices_remark.empty()) absl::StrAppend(&lines, " (", summary.devices_remark, ")");
  if (!plan.has_training()) return lines;
  return absl::StrCat(lines, "\nSchedule     ", ScheduleName(plan.training().schedule()),
                      ", micro-batches: ", plan.training().micro_batches());
}

// The largest parts of several nodes.
std::string Kernels(const v1::PartitionResponse& plan, const PlanSummary& summary) {
  std::vector<Row> rows;
  for (const int index : Largest(std::min(summary.fused_parts, kShownKernels), plan.parts_size(),
                                 [&](int part) { return plan.parts(part).nodes_size(); })) {
    const v1::Part& part = plan.parts(index);
    rows.push_back({{absl::StrCat(index)},
                    {absl::StrCat(part.inputs_size())},
                    {absl::StrCat(part.outputs_size())},
                    WrapList({part.nodes().begin(), part.nodes().end()})});
  }
  std::string text =
      FormatTable({{"Part", kRight}, {"Inputs", kRight}, {"Outputs", kRight}, {"Nodes"}}, rows);
  if (summary.fused_parts > kShownKernels) {
    absl::StrAppend(&text, "These are the largest ", kShownKernels, "; --json lists them all.\n");
  }
  return absl::StrCat(text, "\nKernels      ", summary.fused_parts, " fused, ",
                      plan.parts_size() - summary.fused_parts, " of one node");
}

}  // namespace

std::string PartitionReport(const v1::PartitionRequest& request,
                            const v1::PartitionResponse& plan) {
  const PlanSummary summary = Summarize(request, plan);
  return absl::StrCat(
      request.has_fusion()
          ? Kernels(plan, summary)
          : PartsTable(plan, summary.hardware, request.has_latency()) + Placement(plan, summary),
      "\nObjective    ", summary.objective, " (", absl::AsciiStrToLower(summary.measure),
      ")\nLower bound  ", summary.lower_bound, " (", summary.gap, ")\n",
      ProvenanceReport(plan.provenance()));
}

}  // namespace shardplan::cli
