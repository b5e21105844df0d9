#include "client/cli/plan_summary.h"

#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "client/cli/lists.h"
#include "core/base/units.h"

namespace shardplan::cli {
namespace {

std::string Gap(double objective, double lower_bound) {
  if (objective <= lower_bound) return "proven optimal";
  if (lower_bound <= 0) return "gap unknown";
  const double percent = 100 * (objective / lower_bound - 1);
  return percent < 0.01 ? "gap under 0.01%" : absl::StrFormat("gap %.2f%%", percent);
}

}  // namespace

PlanSummary Summarize(const v1::PartitionRequest& request, const v1::PartitionResponse& plan) {
  PlanSummary summary;
  summary.hardware = HardwareSummary(request.inventory());
  const bool in_bytes = request.has_fit() || request.has_fusion();
  summary.measure = plan.has_training() ? "Training step" : "Time per micro-batch";
  if (request.has_latency()) summary.measure = "Latency";
  if (in_bytes) summary.measure = "Bytes between parts";
  const auto format = in_bytes ? FormatBytes : FormatSeconds;
  summary.objective = format(plan.objective());
  summary.lower_bound = format(plan.lower_bound());
  summary.gap = Gap(plan.objective(), plan.lower_bound());

  std::set<int> devices;
  if (!plan.parts().empty()) summary.replicas = plan.parts(0).devices_size();
  for (const v1::Part& part : plan.parts()) {
    devices.insert(part.devices().begin(), part.devices().end());
    if (part.devices_size() != summary.replicas) summary.replicas = 0;
    if (part.nodes_size() > 1) ++summary.fused_parts;
  }
  summary.devices = static_cast<int>(devices.size());
  std::vector<std::string> remarks;
  if (summary.replicas == 0) remarks.emplace_back("replicas differ by part");
  if (summary.replicas > 1) {
    remarks.push_back(
        absl::StrCat(summary.replicas, " replicas of ", summary.devices / summary.replicas));
  }
  if (request.has_fit()) {
    remarks.push_back(summary.devices == summary.replicas * plan.devices_lower_bound()
                          ? "proven fewest"
                          : absl::StrCat("no plan has under ", plan.devices_lower_bound()));
  }
  if (std::string idle = summary.hardware.Idle(summary.devices); !idle.empty())
    remarks.push_back(std::move(idle));
  summary.devices_remark = absl::StrJoin(remarks, ", ");
  return summary;
}

bool HasTimes(const v1::PartitionResponse& plan) {
  return std::ranges::any_of(plan.parts(),
                             [](const v1::Part& part) { return part.compute_seconds() > 0; });
}

std::string_view ScheduleName(v1::Schedule schedule) {
  if (schedule == v1::GPIPE) return "GPipe";
  if (schedule == v1::INTERLEAVED) return "Interleaved 1F1B";
  return schedule == v1::ZERO_BUBBLE ? "Zero-bubble" : "1F1B";
}

std::vector<std::string> Contents(const v1::Part& part) {
  if (part.modules().empty()) return WrapList({part.nodes().begin(), part.nodes().end()});
  return WrapList(ModuleRanges({part.modules().begin(), part.modules().end()}));
}

}  // namespace shardplan::cli
