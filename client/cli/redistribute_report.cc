#include "client/cli/redistribute_report.h"

#include <algorithm>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "client/cli/lists.h"
#include "client/cli/provenance_report.h"
#include "client/cli/short_form.h"
#include "client/cli/terminal.h"
#include "core/base/units.h"

namespace shardplan::cli {
namespace {

constexpr int kShownTransfers = 4;
constexpr int kShownPlans = 20;

std::string SpellTransfer(const v1::Transfer& transfer) {
  std::vector<std::string> spans;
  for (int dim = 0; dim < std::min(transfer.offsets_size(), transfer.sizes_size()); ++dim) {
    spans.push_back(
        absl::StrCat(transfer.offsets(dim), ":", transfer.offsets(dim) + transfer.sizes(dim)));
  }
  return absl::StrCat(transfer.has_sender() ? absl::StrCat(transfer.sender()) : "checkpoint",
                      " -> ", transfer.receiver(), " [", absl::StrJoin(spans, ", "), "]");
}

Cell Result(const v1::Step& step) {
  if (step.kind() == v1::Step::EXCHANGE) {
    const int count = step.transfers_size();
    Cell lines;
    for (int i = 0; i < std::min(count, kShownTransfers); ++i) {
      lines.push_back(SpellTransfer(step.transfers(i)));
    }
    if (count == 0) lines.emplace_back("no transfers");
    if (count > kShownTransfers) {
      lines.push_back(absl::StrCat("and ", count - kShownTransfers, " more"));
    }
    return lines;
  }
  std::vector<std::string> words;
  if (step.has_result()) words.push_back(SpellLayout(step.result()));
  if (step.kind() == v1::Step::RESHAPE) {
    words.push_back(absl::StrCat("[", absl::StrJoin(step.shape(), ", "), "]"));
  }
  return {absl::StrJoin(words, " of ")};
}

std::string PlanReport(const v1::TensorPlan& plan) {
  const std::vector<std::string> names =
      ModuleRanges({plan.tensors().begin(), plan.tensors().end()});
  std::string report = Printable(absl::StrJoin(WrapList(names), " "));
  if (plan.has_mesh()) {
    const auto spell = [](std::string* out, const v1::Mesh::Axis& axis) {
      absl::StrAppend(out, Printable(axis.name()), "=", axis.size());
    };
    absl::StrAppend(&report, " on mesh ", absl::StrJoin(plan.mesh().axes(), ",", spell));
  }
  std::vector<Row> rows;
  for (const v1::Step& step : plan.steps()) {
    std::string kind =
        absl::StrReplaceAll(absl::AsciiStrToLower(v1::Step::Kind_Name(step.kind())), {{"_", "-"}});
    if (!step.dtype().empty()) absl::StrAppend(&kind, " (", step.dtype(), ")");
    rows.push_back(
        {{absl::StrCat(rows.size() + 1)}, {kind}, {absl::StrJoin(step.axes(), "+")}, Result(step)});
  }
  const std::vector<Column> columns = {{"Step", Align::kRight}, {"Kind"}, {"Axes"}, {"Result"}};
  absl::StrAppend(&report, "\n", rows.empty() ? "Nothing moves.\n" : FormatTable(columns, rows));
  if (!plan.zero_axes().empty()) {
    absl::StrAppend(&report, "Then devices past index 0 of ",
                    Printable(absl::StrJoin(plan.zero_axes(), ", ")), " write zeros.\n");
  }
  return report;
}

std::string CostReport(const v1::Cost& cost) {
  const auto bytes = [](int64_t count) { return FormatBytes(static_cast<double>(count)); };
  return absl::StrFormat(
      "Time         %s\nReceived     %s by the busiest device (%s)\nBackward     %s\n"
      "Cross-host   %s in all\nCopied       %s\nPeak buffer  %s\n",
      FormatSeconds(cost.seconds()), bytes(cost.received_bytes()),
      cost.received_bytes() <= cost.floor_bytes() ? "the floor"
                                                  : "floor " + bytes(cost.floor_bytes()),
      bytes(cost.backward_received_bytes()), bytes(cost.cross_host_bytes()),
      bytes(cost.copied_bytes()), bytes(cost.peak_bytes()));
}

}  // namespace

std::string RedistributeReport(const v1::RedistributeResponse& response) {
  std::string report;
  for (int i = 0; i < std::min(response.plans_size(), kShownPlans); ++i) {
    absl::StrAppend(&report, PlanReport(response.plans(i)), "\n");
  }
  if (response.plans_size() > kShownPlans) {
    absl::StrAppend(&report, "And ", response.plans_size() - kShownPlans,
                    " more plans, which --json lists.\n\n");
  }
  return absl::StrCat(report, CostReport(response.cost()), ProvenanceReport(response.provenance()));
}

}  // namespace shardplan::cli
