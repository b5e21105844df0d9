#include "core/partition/dot.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "core/base/errors.h"
#include "core/base/units.h"

namespace shardplan {
namespace {

// For use inside a quoted label, where Graphviz gives meaning to \, " and HTML entities.
std::string Text(std::string_view name) {
  return absl::StrReplaceAll(Quoted(name), {{"\\", "\\\\"}, {"\"", "\\\""}, {"&", "&amp;"}});
}

std::string Span(const google::protobuf::RepeatedPtrField<std::string>& names) {
  if (names.size() == 1) return Text(names[0]);
  return absl::StrCat(Text(names[0]), " to ", Text(names[names.size() - 1]));
}

std::string Devices(const v1::Part& part) {
  constexpr int kMaxListed = 8;
  const auto first = part.devices().begin();
  return absl::StrCat(part.devices_size() == 1 ? "device " : "devices ",
                      absl::StrJoin(first, first + std::min(part.devices_size(), kMaxListed), ", "),
                      part.devices_size() > kMaxListed ? ", ..." : "");
}

std::string Summary(const v1::Part& part) {
  if (part.devices().empty()) {
    return absl::StrCat(
        part.nodes_size() == 1 ? "" : absl::StrCat(", ", part.nodes_size(), " nodes"), "\\n",
        Span(part.nodes()));
  }
  return absl::StrCat(" on ", Devices(part), "\\n", Span(part.nodes()), "\\n",
                      FormatSeconds(part.compute_seconds() + part.transfer_seconds()),
                      part.recompute() == v1::FULL ? " with recomputation, " : ", ",
                      FormatBytes(static_cast<double>(part.memory().peak_bytes())), " of ",
                      FormatBytes(static_cast<double>(part.memory().capacity_bytes())));
}

}  // namespace

std::string DrawParts(std::string_view title, const v1::PartitionResponse& response) {
  std::string dot = "digraph plan {\n  node [shape=box];\n";
  if (!title.empty()) absl::StrAppend(&dot, "  label=\"", Text(title), "\";\n  labelloc=t;\n");
  for (int index = 0; index < response.parts_size(); ++index) {
    const v1::Part& part = response.parts(index);
    absl::StrAppend(&dot, "  part", index, " [label=\"part ", index, Summary(part), "\"];\n");
  }
  for (const v1::Edge& edge : response.edges()) {
    absl::StrAppend(&dot, "  part", edge.from_part(), " -> part", edge.to_part(), " [label=\" ",
                    FormatBytes(static_cast<double>(edge.bytes())), "\"];\n");
  }
  return dot + "}\n";
}

}  // namespace shardplan
