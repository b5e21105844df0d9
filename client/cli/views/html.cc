#include "client/cli/views/html.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "client/cli/lists.h"
#include "client/cli/views/style.h"
#include "core/base/errors.h"
#include "core/base/units.h"

namespace shardplan::cli {

Html::Html(std::string_view text)
    : markup_(absl::StrReplaceAll(
          Printable(text), {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}})) {}

Html Html::Trusted(std::string markup) {
  Html html;
  html.markup_ = std::move(markup);
  return html;
}

Html Element(std::string_view tag, const Html& content) {
  return Html::Trusted(
      absl::StrCat("<", tag, ">", content.markup(), "</", tag.substr(0, tag.find(' ')), ">"));
}

std::string Attribute(std::string_view name, std::string_view text) {
  return absl::StrCat(" ", name, "=\"", Html(text).markup(), "\"");
}

Html Section(std::string_view heading, const Html& content) {
  return Element("section" + Attribute("aria-label", heading), Element("h2", heading) + content) +
         Html::Trusted("\n");
}

Html Note(std::string_view text) { return Element("p class=note", text); }

Html Tile(std::string_view label, std::string_view value, std::string_view detail) {
  return Element("div class=tile",
                 Element("span", label) + Element("b", value) + Element("small", detail));
}

Html List(const std::vector<std::string>& lines) {
  constexpr size_t kMaxLineBytes = 160;
  Html list;
  for (const std::string& line : lines) {
    if (!list.markup().empty()) list += " ";
    list += line.size() > kMaxLineBytes ? Quoted(line) : line;
  }
  return Element("span class=list", list);
}

Html NumberList(std::span<const int> numbers) {
  constexpr size_t kMaxRanges = 4;
  std::vector<std::string> ranges = NumberRanges({numbers.begin(), numbers.end()});
  if (ranges.size() > kMaxRanges) {
    ranges = {ranges[0], ranges[1], "…",
              absl::StrCat(ranges.back(), " (", numbers.size(), " in all)")};
  }
  return absl::StrJoin(ranges, ", ");
}

Html HtmlTable(const std::vector<Column>& columns, const std::vector<HtmlRow>& rows) {
  const auto cell = [&](std::string_view tag, size_t column, const Html& content) {
    const bool right = columns[column].align == Align::kRight;
    return Element(absl::StrCat(tag, right ? " class=right" : ""), content);
  };
  Html head;
  for (size_t column = 0; column < columns.size(); ++column) {
    head += cell("th", column, columns[column].heading);
  }
  Html body;
  for (const HtmlRow& row : rows) {
    Html cells;
    for (size_t column = 0; column < columns.size(); ++column)
      cells += cell("td", column, row[column]);
    body += Element("tr", cells) + Html::Trusted("\n");
  }
  return Element("div class=scroll",
                 Element("table", Element("thead", Element("tr", head)) + Element("tbody", body)));
}

Html Bar(const std::vector<Segment>& segments, double scale, double limit,
         std::string (*format)(double)) {
  const auto width = [&](double size) {
    return absl::StrFormat(" style=width:%.2f%%", 100 * size / scale);
  };
  Html bar;
  if (limit > 0)
    bar += Element("u" + Attribute("title", "Capacity: " + format(limit)) + width(limit), {});
  for (const Segment& segment : segments) {
    if (segment.size <= 0) continue;
    const std::string title = absl::StrCat(segment.label, ": ", format(segment.size));
    bar += Element(
        absl::StrCat("i class=", segment.colour, Attribute("title", title), width(segment.size)),
        {});
  }
  return Element("div class=bar", bar);
}

Html Legend(const std::vector<Segment>& segments) {
  Html legend;
  for (const Segment& segment : segments) {
    legend +=
        Element("span", Element(absl::StrCat("i class=", segment.colour), {}) + segment.label);
  }
  return Element("div class=legend", legend);
}

std::vector<Segment> MemorySegments(const v1::Memory& memory) {
  return {{"Parameters", "blue", static_cast<double>(memory.parameter_bytes())},
          {"Gradients", "sky", static_cast<double>(memory.gradient_bytes())},
          {"Optimizer", "pink", static_cast<double>(memory.optimizer_bytes())},
          {"Activations", "green", static_cast<double>(memory.activation_bytes())},
          {"Buffers", "orange", static_cast<double>(memory.buffer_bytes())}};
}

Html MemoryBar(const v1::Memory& memory, double scale) {
  return Bar(MemorySegments(memory), scale, static_cast<double>(memory.capacity_bytes()),
             FormatBytes);
}

std::string MemoryText(const v1::Memory& memory) {
  std::string peak = FormatBytes(static_cast<double>(memory.peak_bytes()));
  if (memory.capacity_bytes() == 0) return peak;
  return absl::StrCat(peak, " of ", FormatBytes(static_cast<double>(memory.capacity_bytes())));
}

std::string Page(std::string_view kind, std::string_view title, const Html& body,
                 const v1::Provenance& provenance) {
  Html assumptions;
  for (const std::string& assumption : provenance.assumptions()) {
    assumptions += Element(assumption.starts_with("Warning") ? "li class=bad" : "li", assumption);
  }
  const Html page =
      Element("div class=kind", kind) + Element("h1", title) + body +
      (provenance.assumptions().empty() ? Html()
                                        : Section("Assumptions", Element("ul", assumptions))) +
      Element("footer", absl::StrCat("Figures come from the cost model of shardplan ",
                                     provenance.planner_version(), ". Fingerprint ",
                                     provenance.fingerprint(), "."));
  return absl::StrCat(R"(<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
)",
                      Element("title", absl::StrCat(title, " - ", kind)).markup(), "\n<style>",
                      kStyleSheet, "</style>\n", Element("body", page).markup(), "\n</html>\n");
}

}  // namespace shardplan::cli
