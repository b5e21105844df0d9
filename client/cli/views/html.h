// Pieces of a self-contained page, which has no script and loads nothing.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "client/cli/terminal.h"
#include "shardplan/v1/model.pb.h"
#include "shardplan/v1/provenance.pb.h"

namespace shardplan::cli {

// Markup. Text becomes markup only by being escaped, so names from a request stay text.
class Html {
 public:
  Html() = default;
  Html(std::string_view text);  // NOLINT(google-explicit-constructor)
  Html(const std::string& text) : Html(std::string_view(text)) {}  // NOLINT(google-explicit-*)
  Html(const char* text) : Html(std::string_view(text)) {}         // NOLINT(google-explicit-*)

  // For markup that the program wrote.
  static Html Trusted(std::string markup);

  Html& operator+=(const Html& other) {
    markup_ += other.markup_;
    return *this;
  }
  friend Html operator+(Html left, const Html& right) { return left += right; }

  const std::string& markup() const { return markup_; }

 private:
  std::string markup_;
};

// `tag` is the program's own, with any attributes: "p class=note".
Html Element(std::string_view tag, const Html& content);

// A tag's attribute, with a space before it.
std::string Attribute(std::string_view name, std::string_view text);

Html Section(std::string_view heading, const Html& content);
Html Note(std::string_view text);
Html Tile(std::string_view label, std::string_view value, std::string_view detail = "");

// Lines from `WrapList` as one, with very long names cut short.
Html List(const std::vector<std::string>& lines);

// As ranges; of many, only the ends.
Html NumberList(std::span<const int> numbers);

using HtmlRow = std::vector<Html>;
Html HtmlTable(const std::vector<Column>& columns, const std::vector<HtmlRow>& rows);

struct Segment {
  std::string_view label;
  std::string_view colour;  // A class of the style sheet.
  double size = 0;
};

// Stacked segments, where `scale` is the full width. A `limit` draws a frame that far.
Html Bar(const std::vector<Segment>& segments, double scale, double limit,
         std::string (*format)(double));
Html Legend(const std::vector<Segment>& segments);

std::vector<Segment> MemorySegments(const v1::Memory& memory);
Html MemoryBar(const v1::Memory& memory, double scale);
// Such as "61.2 GiB of 70.7 GiB".
std::string MemoryText(const v1::Memory& memory);

std::string Page(std::string_view kind, std::string_view title, const Html& body,
                 const v1::Provenance& provenance);

}  // namespace shardplan::cli
