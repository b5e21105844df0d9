#include "client/cli/views/partition_page.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "client/cli/lists.h"
#include "client/cli/plan_summary.h"
#include "client/cli/views/html.h"
#include "client/cli/views/timeline.h"
#include "core/base/sort_unique.h"
#include "core/base/units.h"

namespace shardplan::cli {
namespace {

using Plan = v1::PartitionResponse;

constexpr int kMaxRows = 128;
constexpr TimelineLimits kPageLimits = {.lanes = 32, .slices = 4000};
constexpr std::array kZooms = {1, 4, 16};
// For each `Activity`.
constexpr std::array<Segment, 5> kActivities = {{{"Forward", "blue"},
                                                 {"Backward", "green"},
                                                 {"Weight gradients", "sky"},
                                                 {"Synchronisation", "grey"},
                                                 {"Optimizer", "pink"}}};

Html SampleNote(std::string_view which, int count, std::string_view things) {
  if (count <= kMaxRows) return {};
  return Note(absl::StrCat("These are the ", which, " ", kMaxRows, " of ", count, " ", things,
                           "; --json lists them all."));
}

Html Tiles(const Plan& plan, const PlanSummary& summary, bool is_fusion) {
  int64_t nodes = 0;
  for (const v1::Part& part : plan.parts()) nodes += part.nodes_size();
  Html tiles = Tile(summary.measure, summary.objective) +
               Tile("Lower bound", summary.lower_bound, summary.gap) +
               Tile("Parts", absl::StrCat(plan.parts_size()), absl::StrCat("of ", nodes, " nodes"));
  tiles += is_fusion
               ? Tile("Fused kernels", absl::StrCat(summary.fused_parts), "parts of several nodes")
               : Tile("Devices", absl::StrCat(summary.devices), summary.devices_remark);
  if (plan.has_training() && !is_fusion) {
    tiles += Tile("Micro-batches", absl::StrCat(plan.training().micro_batches()),
                  ScheduleName(plan.training().schedule()));
  }
  return Element("div class=tiles", tiles);
}

// The parts of several nodes.
Html Kernels(const Plan& plan, const PlanSummary& summary) {
  std::vector<HtmlRow> rows;
  for (const int index : Largest(std::min(kMaxRows, summary.fused_parts), plan.parts_size(),
                                 [&](int part) { return plan.parts(part).nodes_size(); })) {
    const v1::Part& part = plan.parts(index);
    const auto list = [](const auto& names) {
      return List(WrapList({names.begin(), names.end()}));
    };
    rows.push_back({absl::StrCat(index), absl::StrCat(part.nodes_size()), list(part.nodes()),
                    list(part.inputs()), list(part.outputs())});
  }
  return Section("Fused kernels",
                 HtmlTable({{"Part"}, {"Size"}, {"Nodes"}, {"Reads"}, {"Writes"}}, rows) +
                     SampleNote("largest", summary.fused_parts, "kernels"));
}

std::vector<Segment> TimeSegments(const v1::Part& part, bool training, int replicas = 1) {
  std::vector<Segment> segments = {
      {"Forward", "blue", (part.compute_seconds() - part.backward_seconds()) / replicas},
      {"Backward", "green", part.backward_seconds() / replicas},
      {"Transfers", "orange", part.transfer_seconds() / replicas}};
  if (!training) segments.erase(segments.begin() + 1);
  return segments;
}

Html Stages(const Plan& plan, const PlanSummary& summary, bool has_starts) {
  // Where the numbers of replicas differ, a part's pace is its time over its number.
  const bool uneven = summary.replicas == 0;
  const auto divisor = [&](int index) { return uneven ? plan.parts(index).devices_size() : 1; };
  const auto seconds = [&](int index) {
    return plan.parts(index).compute_seconds() + plan.parts(index).transfer_seconds();
  };
  const auto pace = [&](int index) { return seconds(index) / divisor(index); };
  const std::vector<int> shown = Largest(kMaxRows, plan.parts_size(), pace);
  double slowest = 0;
  for (const int index : shown) slowest = std::max(slowest, pace(index));
  const bool has_times = HasTimes(plan);
  const bool has_threads = std::ranges::any_of(plan.parts(), &v1::Part::threads);
  const bool has_kinds = summary.hardware.has_several_kinds();

  std::vector<Column> columns = {{"Part"}, {"Devices"}};
  if (has_kinds) columns.push_back({"Kind"});
  columns.insert(columns.end(), {{"Contents"}, {"Nodes", Align::kRight}});
  if (plan.has_training()) columns.push_back({"Recomputes"});
  if (uneven) columns.push_back({"Replicas", Align::kRight});
  if (has_threads) columns.push_back({"Threads", Align::kRight});
  if (has_starts) columns.push_back({"Start", Align::kRight});
  if (has_times) {
    columns.push_back({"Time", Align::kRight});
    columns.push_back({uneven ? "For one micro-batch, over its replicas" : "For one micro-batch"});
  }
  std::vector<HtmlRow> rows;
  for (const int index : shown) {
    const v1::Part& part = plan.parts(index);
    HtmlRow& row = rows.emplace_back(HtmlRow{absl::StrCat(index), NumberList(part.devices())});
    if (has_kinds) row.push_back(List({summary.hardware.KindsOf(part.devices())}));
    row.push_back(List(Contents(part)));
    row.emplace_back(absl::StrCat(part.nodes_size()));
    if (plan.has_training()) row.emplace_back(part.recompute() == v1::FULL ? "yes" : "no");
    if (uneven) row.emplace_back(absl::StrCat(part.devices_size()));
    if (has_threads) row.emplace_back(part.threads() > 0 ? absl::StrCat(part.threads()) : "-");
    if (has_starts) row.emplace_back(FormatSeconds(part.start_seconds()));
    if (!has_times) continue;
    row.emplace_back(FormatSeconds(seconds(index)));
    row.push_back(
        Bar(TimeSegments(part, plan.has_training(), divisor(index)), slowest, 0, FormatSeconds));
  }
  return Section("Stages",
                 (has_times ? Legend(TimeSegments({}, plan.has_training())) : Html()) +
                     HtmlTable(columns, rows) +
                     SampleNote(has_times ? "slowest" : "first", plan.parts_size(), "parts"));
}

// Parts that share devices each state the memory of the whole device, so they share a row.
Html MemoryByDevice(const Plan& plan) {
  std::map<std::vector<int>, size_t> row_of_devices;
  std::vector<std::vector<int>> groups;
  double scale = 0;
  for (int index = 0; index < plan.parts_size(); ++index) {
    const v1::Part& part = plan.parts(index);
    const auto [entry, added] = row_of_devices.try_emplace(
        std::vector<int>(part.devices().begin(), part.devices().end()), groups.size());
    if (added) groups.emplace_back();
    groups[entry->second].push_back(index);
    scale = std::max({scale, static_cast<double>(part.memory().capacity_bytes()),
                      static_cast<double>(part.memory().peak_bytes())});
  }
  if (scale == 0) return {};
  const auto fullness = [&](int group) {
    const v1::Memory& memory = plan.parts(groups[group][0]).memory();
    return static_cast<double>(memory.peak_bytes()) /
           std::max(1.0, static_cast<double>(memory.capacity_bytes()));
  };
  const auto count = static_cast<int>(groups.size());
  std::vector<HtmlRow> rows;
  for (const int group : Largest(kMaxRows, count, fullness)) {
    const v1::Part& part = plan.parts(groups[group][0]);
    rows.push_back({NumberList(part.devices()), NumberList(groups[group]),
                    MemoryBar(part.memory(), scale), MemoryText(part.memory()),
                    part.memory().capacity_bytes() > 0
                        ? absl::StrFormat("%.0f%%", 100 * fullness(group))
                        : "-"});
  }
  const Html table = HtmlTable({{"Devices"},
                                {"Parts"},
                                {"On each device, against what a plan may use"},
                                {"Peak", Align::kRight},
                                {"Full", Align::kRight}},
                               rows);
  return Section("Memory", Legend(MemorySegments({})) + Element("div class=figure", table) +
                               SampleNote("fullest", count, "groups of devices"));
}

// The class that shows a label from the first zoom on at which `share` of the width is enough.
std::string ZoomClass(double share, double needed) {
  for (const int zoom : kZooms) {
    if (share * zoom >= needed) return absl::StrCat(" z", zoom);
  }
  return "";
}

Html Axis(double seconds) {
  // Ticks at 1, 2 or 5 times a power of ten; zooming in shows halves and tenths of them.
  double step = std::pow(10, std::floor(std::log10(seconds / 4)));
  if (seconds / step > 20) {
    step *= 5;
  } else if (seconds / step > 8) {
    step *= 2;
  }
  Html ticks;
  for (int tenths = 0; tenths * step / 10 < seconds; ++tenths) {
    const double time = tenths * step / 10;
    const int zoom = tenths % 10 == 0 ? 1 : (tenths % 5 == 0 ? 4 : 16);
    if (time > seconds * (1 - 0.05 / zoom)) continue;  // No room for its label.
    ticks +=
        Element(absl::StrFormat("span class=z%d style=left:%.3f%%", zoom, 100 * time / seconds),
                FormatSeconds(time));
  }
  return Element("div class=axis", ticks);
}

int NumberOn(const Slice& slice) { return slice.micro_batch >= 0 ? slice.micro_batch : slice.part; }

Html DrawLane(const Lane& lane, double seconds, std::vector<int>& parts) {
  for (const Slice& slice : lane.slices) parts.push_back(slice.part);
  SortUnique(parts);
  // Room for the longest label, so that passes of one length are all labelled or none.
  int last = 0;
  for (const Slice& slice : lane.slices) last = std::max(last, NumberOn(slice));
  const double label_share = 0.002 + 0.006 * static_cast<double>(absl::StrCat(last).size());
  Html slices;
  for (const Slice& slice : lane.slices) {
    const double length = slice.end - slice.start;
    const bool is_pass = slice.activity < Activity::kSynchronization;
    const std::string label = is_pass ? absl::StrCat(NumberOn(slice)) : "";
    const bool odd = (std::ranges::lower_bound(parts, slice.part) - parts.begin()) % 2 == 1;
    const std::string classes =
        absl::StrCat(kActivities[static_cast<int>(slice.activity)].colour, odd ? " odd" : "",
                     ZoomClass(length / seconds, label_share));
    std::string style = absl::StrFormat("left:%.4f%%;width:%.4f%%", 100 * slice.start / seconds,
                                        100 * length / seconds);
    if (slice.transfer_seconds > 0 && length > 0) {
      absl::StrAppendFormat(&style, ";--t:%.1f%%", 100 * slice.transfer_seconds / length);
    }
    const std::string title =
        absl::StrCat(NameOf(slice), slice.micro_batch >= 0 ? ", micro-batch " + label : "", ": ",
                     FormatSeconds(length), " from ", FormatSeconds(slice.start));
    slices += Element(absl::StrCat("i", Attribute("class", classes), Attribute("style", style),
                                   Attribute("title", title)),
                      label);
  }
  return Element("div class=lane", slices) + Html::Trusted("\n");
}

// Of what is drawn.
Html TimelineLegend(const Timeline& timeline) {
  std::array<bool, kActivities.size()> drawn = {};
  bool transfers = false;
  for (const Lane& lane : timeline.lanes) {
    for (const Slice& slice : lane.slices) {
      drawn[static_cast<int>(slice.activity)] = true;
      transfers |= slice.transfer_seconds > 0;
    }
  }
  std::vector<Segment> legend;
  for (size_t activity = 0; activity < drawn.size(); ++activity) {
    if (drawn[activity]) legend.push_back(kActivities[activity]);
  }
  if (transfers) legend.push_back({"Transfers", "orange"});
  return Legend(legend);
}

Html Schedule(const Timeline& timeline, bool is_single_pass) {
  if (timeline.lanes.empty()) return {};
  Html names;
  Html lanes = Axis(timeline.seconds);
  bool shared = false;
  for (const Lane& lane : timeline.lanes) {
    std::vector<int> parts;
    lanes += DrawLane(lane, timeline.seconds, parts);
    shared |= parts.size() > 1;
    names += Element("div", absl::StrCat("Device ", lane.device));
  }
  Html content = TimelineLegend(timeline) + Element("span class=zoom", "Zoom");
  for (const int zoom : kZooms) {
    content +=
        Html::Trusted(absl::StrFormat("<input type=radio name=zoom id=zoom%1$d%2$s><label "
                                      "class=zoom for=zoom%1$d>%1$d&times;</label>",
                                      zoom, zoom == 1 ? " checked" : ""));
  }
  content += Element(
      timeline.transfers_come_first ? R"(div class="timeline early")" : "div class=timeline",
      Element("div class=names", names) +
          Element("div class=scroll", Element("div class=lanes", lanes)));
  std::vector<std::string> notes = {is_single_pass ? "Numbers, where they fit, are parts."
                                                   : "Numbers, where they fit, are micro-batches."};
  if (shared) notes.emplace_back("A device's parts are light and dark in turn.");
  notes.append_range(timeline.notes);
  return Section("Timeline", content + Note(absl::StrJoin(notes, " ")));
}

}  // namespace

absl::StatusOr<std::string> PartitionPage(std::string_view title,
                                          const v1::PartitionRequest& request, const Plan& plan) {
  const PlanSummary summary = Summarize(request, plan);
  ABSL_ASSIGN_OR_RETURN(const Timeline timeline, MakeTimeline(request, plan, kPageLimits));
  const Html sections = request.has_fusion()
                            ? Kernels(plan, summary)
                            : Stages(plan, summary, request.has_latency()) + MemoryByDevice(plan) +
                                  Schedule(timeline, request.has_latency());
  return Page("Partition", title, Tiles(plan, summary, request.has_fusion()) + sections,
              plan.provenance());
}

}  // namespace shardplan::cli
