#include "client/cli/views/partition_page.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <numeric>
#include <set>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "client/cli/lists.h"
#include "client/cli/views/html.h"
#include "core/base/units.h"

namespace shardplan::cli {
namespace {

using Plan = v1::PartitionResponse;

constexpr int kMaxRows = 128;
constexpr TimelineLimits kLimits = {.lanes = 32, .slices = 4000};
constexpr std::array kZooms = {1, 4, 16};
constexpr std::array<std::string_view, 4> kColours = {"blue", "green", "grey", "pink"};

// Up to `kMaxRows` of the indices below `count`: those of the largest sizes, in their own order.
std::vector<int> Largest(int count, const auto& size) {
  std::vector<int> indices(count);
  std::iota(indices.begin(), indices.end(), 0);
  std::ranges::stable_sort(indices, std::greater(), size);
  indices.resize(std::min(count, kMaxRows));
  std::ranges::sort(indices);
  return indices;
}

Html SampleNote(std::string_view which, int count, std::string_view things) {
  if (count <= kMaxRows) return {};
  return Note(absl::StrCat("These are the ", which, " ", kMaxRows, " of ", count, " ", things,
                           "; --json lists them all."));
}

Html Contents(const v1::Part& part) {
  if (part.modules().empty()) return List(WrapList({part.nodes().begin(), part.nodes().end()}));
  return List(WrapList(ModuleRanges({part.modules().begin(), part.modules().end()})));
}

std::string_view ScheduleName(v1::Schedule schedule) {
  if (schedule == v1::GPIPE) return "GPipe";
  if (schedule == v1::INTERLEAVED) return "Interleaved 1F1B";
  return schedule == v1::ZERO_BUBBLE ? "Zero-bubble" : "1F1B";
}

Html Tiles(const Plan& plan, Goal goal) {
  const bool in_bytes = goal == Goal::kFit || goal == Goal::kFusion;
  const auto format = in_bytes ? FormatBytes : FormatSeconds;
  std::string_view objective = plan.has_training() ? "Training step" : "Time per micro-batch";
  if (goal == Goal::kLatency) objective = "Latency";
  if (in_bytes) objective = "Bytes between parts";
  std::string gap = "Gap unknown";
  if (plan.objective() <= plan.lower_bound()) {
    gap = "Proven optimal";
  } else if (plan.lower_bound() > 0) {
    const double percent = 100 * (plan.objective() / plan.lower_bound() - 1);
    gap = percent < 0.01 ? "Gap under 0.01%" : absl::StrFormat("Gap %.2f%%", percent);
  }
  std::set<int> devices;
  int64_t nodes = 0;
  int clusters = 0;
  for (const v1::Part& part : plan.parts()) {
    devices.insert(part.devices().begin(), part.devices().end());
    nodes += part.nodes_size();
    clusters += part.nodes_size() > 1 ? 1 : 0;
  }
  Html tiles = Tile(objective, format(plan.objective())) +
               Tile("Lower bound", format(plan.lower_bound()), gap) +
               Tile("Parts", absl::StrCat(plan.parts_size()), absl::StrCat("Of ", nodes, " nodes"));
  if (goal == Goal::kFusion) {
    tiles += Tile("Fused kernels", absl::StrCat(clusters), "Parts of several nodes");
  } else {
    tiles += Tile("Devices", absl::StrCat(devices.size()),
                  goal == Goal::kFit
                      ? absl::StrCat("One copy needs at least ", plan.devices_lower_bound())
                      : "");
  }
  if (plan.has_training() && plan.training().micro_batches() > 0 && goal != Goal::kFusion) {
    tiles += Tile("Micro-batches", absl::StrCat(plan.training().micro_batches()),
                  ScheduleName(plan.training().schedule()));
  }
  return Element("div class=tiles", tiles);
}

Html Kernels(const Plan& plan) {
  std::vector<HtmlRow> rows;
  for (const int index :
       Largest(plan.parts_size(), [&](int part) { return plan.parts(part).nodes_size(); })) {
    const v1::Part& part = plan.parts(index);
    const auto list = [](const auto& names) {
      return List(WrapList({names.begin(), names.end()}));
    };
    rows.push_back({absl::StrCat(index), absl::StrCat(part.nodes_size()), list(part.nodes()),
                    list(part.inputs()), list(part.outputs())});
  }
  return Section("Kernels",
                 HtmlTable({{"Part"}, {"Size"}, {"Nodes"}, {"Reads"}, {"Writes"}}, rows) +
                     SampleNote("largest", plan.parts_size(), "parts"));
}

std::vector<Segment> TimeSegments(const v1::Part& part, bool training) {
  std::vector<Segment> segments = {
      {"Forward", "blue", part.compute_seconds() - part.backward_seconds()},
      {"Backward", "green", part.backward_seconds()},
      {"Transfers", "orange", part.transfer_seconds()}};
  if (!training) segments.erase(segments.begin() + 1);
  return segments;
}

Html Stages(const Plan& plan, Goal goal) {
  const auto seconds = [&](int index) {
    return plan.parts(index).compute_seconds() + plan.parts(index).transfer_seconds();
  };
  const std::vector<int> shown = Largest(plan.parts_size(), seconds);
  double slowest = 0;
  for (const int index : shown) slowest = std::max(slowest, seconds(index));
  std::vector<Column> columns = {{"Part"}, {"Devices"}, {"Contents"}, {"Nodes", Align::kRight}};
  if (plan.has_training()) columns.push_back({"Recomputes"});
  if (goal == Goal::kLatency)
    columns.insert(columns.end(), {{"Threads"}, {"Start", Align::kRight}});
  if (slowest > 0)
    columns.insert(columns.end(), {{"Time", Align::kRight}, {"For one micro-batch"}});
  std::vector<HtmlRow> rows;
  for (const int index : shown) {
    const v1::Part& part = plan.parts(index);
    HtmlRow& row = rows.emplace_back(HtmlRow{absl::StrCat(index), NumberList(part.devices()),
                                             Contents(part), absl::StrCat(part.nodes_size())});
    if (plan.has_training()) row.emplace_back(part.recompute() == v1::FULL ? "yes" : "no");
    if (goal == Goal::kLatency) {
      row.emplace_back(part.threads() > 0 ? absl::StrCat(part.threads()) : "-");
      row.emplace_back(FormatSeconds(part.start_seconds()));
    }
    if (slowest <= 0) continue;
    row.emplace_back(FormatSeconds(seconds(index)));
    row.push_back(Bar(TimeSegments(part, plan.has_training()), slowest, 0, FormatSeconds));
  }
  return Section("Stages",
                 (slowest > 0 ? Legend(TimeSegments({}, plan.has_training())) : Html()) +
                     HtmlTable(columns, rows) +
                     SampleNote(slowest > 0 ? "slowest" : "first", plan.parts_size(), "parts"));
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
  for (const int group : Largest(count, fullness)) {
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

Html DrawLane(const Lane& lane, double seconds, std::vector<int>& parts) {
  for (const Slice& slice : lane.slices) parts.push_back(slice.part);
  std::ranges::sort(parts);
  parts.erase(std::unique(parts.begin(), parts.end()), parts.end());
  Html slices;
  for (const Slice& slice : lane.slices) {
    const double length = slice.end - slice.start;
    const bool is_pass =
        slice.activity == Activity::kForward || slice.activity == Activity::kBackward;
    const std::string label =
        is_pass ? absl::StrCat(slice.micro_batch >= 0 ? slice.micro_batch : slice.part) : "";
    const bool odd = (std::ranges::lower_bound(parts, slice.part) - parts.begin()) % 2 == 1;
    const std::string classes = absl::StrCat(
        kColours[static_cast<int>(slice.activity)], odd ? " odd" : "",
        ZoomClass(length / seconds, 0.002 + 0.006 * static_cast<double>(label.size())));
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

Html Schedule(const Plan& plan, Goal goal) {
  const Timeline timeline = MakeTimeline(plan, goal, kLimits);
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
  std::vector<Segment> legend = TimeSegments({}, plan.has_training());
  if (plan.has_training()) {
    legend.insert(legend.end(), {{"Synchronisation", "grey"}, {"Optimizer", "pink"}});
  }
  Html content = Legend(legend);
  for (const int zoom : kZooms) {
    content +=
        Html::Trusted(absl::StrFormat("<input type=radio name=zoom id=zoom%1$d%2$s><label "
                                      "class=zoom for=zoom%1$d>%1$d&times;</label>",
                                      zoom, zoom == 1 ? " checked" : ""));
  }
  content += Element("div class=timeline",
                     Element("div class=names", names) +
                         Element("div class=scroll", Element("div class=lanes", lanes)));
  std::vector<std::string> notes = {goal == Goal::kLatency ? "Numbers are parts."
                                                           : "Numbers are micro-batches."};
  if (shared) notes.emplace_back("A device's parts are light and dark in turn.");
  notes.insert(notes.end(), timeline.notes.begin(), timeline.notes.end());
  if (timeline.is_whole_step && plan.step_seconds() > 0) {
    notes.push_back(absl::StrCat("Replayed pass by pass, the step takes ",
                                 FormatSeconds(timeline.seconds), "; the plan's formula gives ",
                                 FormatSeconds(plan.step_seconds()), "."));
  }
  return Section("Timeline", content + Note(absl::StrJoin(notes, " ")));
}

}  // namespace

std::string PartitionPage(std::string_view title, const Plan& plan, Goal goal) {
  const Html sections = goal == Goal::kFusion
                            ? Kernels(plan)
                            : Stages(plan, goal) + MemoryByDevice(plan) + Schedule(plan, goal);
  return Page("Partition", title, Tiles(plan, goal) + sections, plan.provenance());
}

}  // namespace shardplan::cli
