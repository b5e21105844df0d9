#include "client/cli/partition_report.h"

#include <cstdint>
#include <set>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/cli/lists.h"
#include "client/cli/provenance_report.h"
#include "client/cli/terminal.h"
#include "core/base/units.h"

namespace shardplan::cli {
namespace {

Cell Contents(const v1::Part& part) {
  if (part.modules().empty()) {
    return {absl::StrCat(part.nodes_size(), part.nodes_size() == 1 ? " node" : " nodes")};
  }
  return WrapList(ModuleRanges({part.modules().begin(), part.modules().end()}));
}

// What the objective measures.
enum class Measure : uint8_t { kStep, kBottleneck, kLatency, kCutBytes };

bool IsFusion(const v1::PartitionResponse& plan) {
  return !plan.parts().empty() && plan.parts(0).devices().empty() && !plan.parts(0).nodes().empty();
}

Measure MeasureOf(const v1::PartitionResponse& plan) {
  if (plan.devices_lower_bound() > 0 || IsFusion(plan)) return Measure::kCutBytes;
  if (plan.latency_seconds() > 0) return Measure::kLatency;
  return plan.has_training() ? Measure::kStep : Measure::kBottleneck;
}

std::string PartsTable(const v1::PartitionResponse& plan) {
  const bool is_timed = MeasureOf(plan) == Measure::kLatency;
  std::vector<Row> rows;
  for (const v1::Part& part : plan.parts()) {
    Cell devices = WrapList(NumberRanges({part.devices().begin(), part.devices().end()}));
    if (part.threads() > 0)
      absl::StrAppend(&devices.back(), " (", part.threads(), " of its cores)");
    const std::string recomputes = part.recompute() == v1::FULL ? "yes" : "no";
    rows.push_back({
        {absl::StrCat(rows.size())},
        devices,
        Contents(part),
        {is_timed ? FormatSeconds(part.start_seconds()) : recomputes},
        {FormatSeconds(part.compute_seconds())},
        {FormatSeconds(part.transfer_seconds())},
        {absl::StrCat(FormatBytes(part.memory().peak_bytes()), " / ",
                      FormatBytes(part.memory().capacity_bytes()))},
    });
  }
  return FormatTable({{"Part", Align::kRight},
                      {"Devices"},
                      {"Modules"},
                      is_timed ? Column{"Start", Align::kRight} : Column{"Recompute"},
                      {"Compute", Align::kRight},
                      {"Transfer", Align::kRight},
                      {"Peak / capacity", Align::kRight}},
                     rows);
}

// Only the parts of several nodes.
std::string ClustersTable(const v1::PartitionResponse& plan) {
  std::vector<Row> rows;
  for (int index = 0; index < plan.parts_size(); ++index) {
    const v1::Part& part = plan.parts(index);
    if (part.nodes_size() == 1) continue;

    rows.push_back({{absl::StrCat(index)},
                    {absl::StrCat(part.inputs_size())},
                    {absl::StrCat(part.outputs_size())},
                    WrapList({part.nodes().begin(), part.nodes().end()})});
  }
  return FormatTable({{"Part", Align::kRight},
                      {"Inputs", Align::kRight},
                      {"Outputs", Align::kRight},
                      {"Nodes"}},
                     rows) +
         absl::StrCat("\nUnfused      ", plan.parts_size() - rows.size(), " nodes");
}

std::string DevicesLine(const v1::PartitionResponse& plan) {
  std::set<int> devices;
  for (const v1::Part& part : plan.parts()) devices.insert(part.devices(0));
  const int replicas = plan.parts(0).devices_size();
  return absl::StrCat("\nDevices      ", devices.size(),
                      replicas > 1 ? absl::StrCat(" for each of ", replicas, " replicas") : "",
                      std::ssize(devices) == plan.devices_lower_bound()
                          ? " (proven fewest)"
                          : absl::StrCat(" (at least ", plan.devices_lower_bound(), ")"));
}

std::string Gap(double objective, double lower_bound) {
  if (objective <= lower_bound) return "proven optimal";
  if (lower_bound <= 0) return "gap unknown";
  const double percent = 100 * (objective / lower_bound - 1);
  return percent < 0.01 ? "gap under 0.01%" : absl::StrFormat("gap %.2f%%", percent);
}

}  // namespace

std::string PartitionReport(const v1::PartitionResponse& plan) {
  constexpr const char* kUnits[] = {" a training step", " a micro-batch", " from start to end",
                                    " between parts"};
  const Measure measure = MeasureOf(plan);
  const auto format = [&](double figure) {
    return measure == Measure::kCutBytes ? FormatBytes(figure) : FormatSeconds(figure);
  };
  std::string report = IsFusion(plan) ? ClustersTable(plan) : PartsTable(plan);
  if (plan.devices_lower_bound() > 0) report += DevicesLine(plan);
  absl::StrAppend(&report, "\nObjective    ", format(plan.objective()),
                  kUnits[static_cast<int>(measure)], "\n");
  absl::StrAppend(&report, "Lower bound  ", format(plan.lower_bound()), " (",
                  Gap(plan.objective(), plan.lower_bound()), ")\n");
  return report + ProvenanceReport(plan.provenance());
}

}  // namespace shardplan::cli
