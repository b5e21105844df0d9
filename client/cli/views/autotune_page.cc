#include "client/cli/views/autotune_page.h"

#include <algorithm>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/cli/autotune_summary.h"
#include "client/cli/hardware_summary.h"
#include "client/cli/views/html.h"
#include "core/base/units.h"

namespace shardplan::cli {
namespace {

using Response = v1::AutoTuneResponse;

constexpr int kMaxStages = 64;
constexpr size_t kMaxInputRows = 512;
constexpr Align kRight = Align::kRight;

std::string Percent(double share) { return absl::StrFormat("%.1f%%", 100 * share); }

// Such as "data 8 × tensor 4".
std::string Degrees(const v1::Parallelism& layout) {
  std::string text = absl::StrCat("data ", layout.data());
  if (layout.tensor() > 1) absl::StrAppend(&text, " × tensor ", layout.tensor());
  if (layout.pipeline() > 1) absl::StrAppend(&text, " × pipeline ", layout.pipeline());
  if (layout.context() > 1) absl::StrAppend(&text, " × context ", layout.context());
  if (layout.expert() > 1) absl::StrAppend(&text, ", expert ", layout.expert());
  return text;
}

Html CandidateTiles(const v1::Candidate& best, const HardwareSummary& hardware) {
  std::string layout = Degrees(best.parallelism());
  if (const std::string idle = hardware.Idle(best.mesh().devices_size()); !idle.empty())
    absl::StrAppend(&layout, "; ", idle);
  Html tiles = Tile("Training step", FormatSeconds(best.step_seconds()), "of candidate 1") +
               Tile("Devices", absl::StrCat(best.mesh().devices_size()), layout) +
               Tile("Model FLOPs utilisation", Percent(best.model_flops_utilization()));
  if (best.tokens_per_second() > 0) {
    tiles += Tile("Tokens a second", Thousands(best.tokens_per_second()));
  }
  return Element("div class=tiles", tiles);
}

Html Candidates(const Response& response) {
  std::vector<HtmlRow> rows;
  for (const v1::Candidate& candidate : response.candidates()) {
    const v1::Parallelism& layout = candidate.parallelism();
    std::string zero = absl::StrCat("stage ", layout.zero_stage());
    if (layout.zero_stage() > 0) absl::StrAppend(&zero, ", in groups of ", layout.data_shard());
    rows.push_back({absl::StrCat(rows.size() + 1), Degrees(layout),
                    layout.sequence_parallel() ? "yes" : "no",
                    absl::StrCat(candidate.micro_batches(), " of size ", layout.micro_batch_size()),
                    zero, EnumWords(v1::Recompute_Name(layout.recompute())), ScheduleOf(layout),
                    Percent(candidate.model_flops_utilization())});
  }
  return Section("Candidates", HtmlTable({{"#"},
                                          {"Parallelism"},
                                          {"Sequence parallel"},
                                          {"Micro-batches"},
                                          {"ZeRO"},
                                          {"Recompute"},
                                          {"Schedule"},
                                          {"MFU", kRight}},
                                         rows));
}

std::vector<Segment> StepSegments(const v1::Candidate::Times& times) {
  return {{"Compute", "blue", times.compute_seconds()},
          {"Recomputation", "sky", times.recompute_seconds()},
          {"Communication", "orange", times.communication_seconds()},
          {"Bubble", "grey", times.bubble_seconds()},
          {"Optimizer", "pink", times.optimizer_seconds()}};
}

Html Charts(const Response& response) {
  double longest = 0;
  int64_t most_bytes = 0;
  for (const v1::Candidate& candidate : response.candidates()) {
    longest = std::max(longest, candidate.step_seconds());
    most_bytes = std::max(
        {most_bytes, candidate.memory().capacity_bytes(), candidate.memory().peak_bytes()});
  }
  std::vector<HtmlRow> steps;
  std::vector<HtmlRow> memories;
  for (const v1::Candidate& candidate : response.candidates()) {
    const std::string number = absl::StrCat(steps.size() + 1);
    const std::string degrees = Degrees(candidate.parallelism());
    steps.push_back({number, degrees,
                     Bar(StepSegments(candidate.times()), longest, 0, FormatSeconds),
                     FormatSeconds(candidate.step_seconds())});
    const Html verdict = candidate.fits() ? Html() : Element("span class=bad", "Does not fit: ");
    memories.push_back({number, degrees,
                        MemoryBar(candidate.memory(), static_cast<double>(most_bytes)),
                        verdict + MemoryText(candidate.memory())});
  }
  const auto chart = [](const char* bars, const char* total, const std::vector<HtmlRow>& rows) {
    return Element("div class=figure",
                   HtmlTable({{"#"}, {"Parallelism"}, {bars}, {total, kRight}}, rows));
  };
  return Section("Step", Legend(StepSegments({})) + chart("On the slowest stage", "Time", steps)) +
         Section("Memory",
                 Legend(MemorySegments({})) +
                     chart("On the fullest device, against what a plan may use", "Peak", memories));
}

Html CandidateStages(const v1::Candidate& candidate, const HardwareSummary& hardware) {
  std::vector<HtmlRow> rows;
  for (int index = 0; index < std::min(candidate.stages_size(), kMaxStages); ++index) {
    const v1::Candidate::Stage& stage = candidate.stages(index);
    rows.push_back({absl::StrCat(index),
                    stage.nodes().empty() ? absl::StrCat(stage.layers(), " layers")
                                          : absl::StrCat(stage.nodes_size(), " nodes"),
                    NumberList(stage.devices()), List({hardware.KindsOf(stage.devices())})});
  }
  Html table = HtmlTable({{"Stage"}, {"Holds"}, {"Devices"}, {"Kind"}}, rows);
  if (candidate.stages_size() <= kMaxStages) return table;
  return table + Note(absl::StrCat("And ", candidate.stages_size() - kMaxStages, " more stages."));
}

Html Launch(const v1::Candidate& candidate) {
  Html lines;
  for (const std::string& line : LaunchLines(candidate.launch()))
    lines += line + Html::Trusted("\n");
  return Note(absl::StrCat("Launch ", candidate.mesh().devices_size(), " ranks of ",
                           candidate.launch().trainer_version(), " with:")) +
         Element("pre", lines);
}

Html Details(const Response& response, const HardwareSummary& hardware) {
  Html all;
  for (int number = 1; const v1::Candidate& candidate : response.candidates()) {
    all +=
        Element(number == 1 ? "details open" : "details",
                Element("summary", absl::StrCat(number, ". ", Degrees(candidate.parallelism()))) +
                    CandidateStages(candidate, hardware) +
                    (candidate.has_launch() ? Launch(candidate) : Html()));
    ++number;
  }
  return Section("Stages and settings", all);
}

Html InputPlans(const Response& response) {
  std::vector<HtmlRow> rows;
  for (int host = 0; host < response.input_plans_size(); ++host) {
    const v1::InputPlan& plan = response.input_plans(host);
    HtmlRow summary = {absl::StrCat(host), "-", "-",
                       FormatBytes(static_cast<double>(plan.memory_bytes()))};
    if (plan.has_batches_per_second()) {
      summary[1] = absl::StrFormat("%.4g", plan.batches_per_second());
      if (plan.has_meets_target() && !plan.meets_target()) {
        summary[1] += Element("span class=bad", " misses the target");
      }
      summary[2] = List({BottleneckOf(plan)});
    }
    const auto add = [&](const std::string& name, const v1::InputPlan::Allocation& allocation) {
      HtmlRow& row = rows.emplace_back(std::exchange(summary, HtmlRow(summary.size())));
      row.insert(row.end(), {List({name}), absl::StrCat(allocation.workers()),
                             absl::StrCat(allocation.prefetch())});
    };
    if (plan.has_pool()) add("DataLoader", plan.pool());
    for (const v1::InputPlan::Allocation& each : plan.operators()) add(each.name(), each);
  }
  if (rows.empty()) return {};
  const Html rest = rows.size() > kMaxInputRows ? Note("--json lists the rest.") : Html();
  rows.resize(std::min(rows.size(), kMaxInputRows));
  return Section("Input pipelines", HtmlTable({{"Hosts entry"},
                                               {"Batches a second, each copy"},
                                               {"Bottleneck"},
                                               {"Memory"},
                                               {"Operator"},
                                               {"Workers", kRight},
                                               {"Prefetch", kRight}},
                                              rows) +
                                        rest);
}

}  // namespace

std::string AutoTunePage(std::string_view title, const v1::AutoTuneRequest& request,
                         const Response& response) {
  Html body;
  if (!response.candidates().empty()) {
    const HardwareSummary hardware(request.inventory());
    body = CandidateTiles(response.candidates(0), hardware) + Candidates(response) +
           Charts(response) + Details(response, hardware);
  }
  return Page("AutoTune", title, body + InputPlans(response), response.provenance());
}

}  // namespace shardplan::cli
