#include "client/cli/short_form.h"

#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"

namespace shardplan::cli {
namespace {

constexpr std::string_view kWhole = "_";
constexpr std::string_view kSum = "sum=";

bool ReadShape(std::string_view text, google::protobuf::RepeatedField<int64_t>& shape) {
  for (const std::string_view length : Items(text, ',')) {
    if (!absl::SimpleAtoi(length, shape.Add())) return false;
  }
  return true;
}

bool ReadMesh(std::string_view text, v1::Mesh& mesh) {
  for (const std::string_view item : Items(text, ',')) {
    const std::vector<std::string_view> parts = Items(item, '=');
    int size = 0;
    if (parts.size() != 2 || !absl::SimpleAtoi(parts[1], &size)) return false;
    v1::Mesh::Axis& axis = *mesh.add_axes();
    axis.set_name(parts[0]);
    axis.set_size(size);
  }
  return true;
}

bool ReadLayout(std::string_view text, v1::Layout& layout) {
  for (std::string_view item : Items(text, ',')) {
    auto& axes = absl::ConsumePrefix(&item, kSum) ? *layout.mutable_partial()
                                                  : *layout.add_dims()->mutable_axes();
    if (item.empty() || item == kWhole) continue;
    for (const std::string_view axis : Items(item, '+')) {
      if (axis.empty()) return false;
      axes.Add()->assign(axis);
    }
  }
  return true;
}

}  // namespace

absl::Status ReadShortForm(const Options& options, v1::RedistributeRequest& request) {
  for (const char* name : {"shape", "mesh", "from", "to"}) {
    if (options.contains(name)) continue;
    return BadUsage(absl::StrCat(
        "--", name, " is missing; the short form needs --shape, --mesh, --from and --to"));
  }
  v1::Move& move = *request.add_tensors();
  move.set_name("tensor");
  for (const auto& [name, value] : options) {
    std::string_view example;
    if (name == "shape" || name == "to-shape") {
      auto& shape = name == "shape" ? *move.mutable_shape() : *move.mutable_target_shape();
      if (!ReadShape(value, shape)) example = "8192,1024";
    } else if (name == "mesh" || name == "to-mesh") {
      auto& mesh = name == "mesh" ? *request.mutable_source_mesh() : *request.mutable_target_mesh();
      if (!ReadMesh(value, mesh)) example = "dp=4,tp=8";
    } else if (name == "from" || name == "to") {
      auto& layout = name == "from" ? *move.mutable_source() : *move.mutable_target();
      if (!ReadLayout(value, layout)) example = "dp+tp,_ or _,tp,sum=dp";
    } else if (name == "dtype") {
      move.set_dtype(value);
    } else if (name == "collectives") {
      request.set_method(v1::RedistributeRequest::COLLECTIVES);
    }
    if (!example.empty()) return BadValue(name, absl::StrCat("a value such as ", example), value);
  }
  return absl::OkStatus();
}

std::string SpellLayout(const v1::Layout& layout) {
  std::vector<std::string> items;
  for (const v1::Layout::Dim& dim : layout.dims()) {
    items.push_back(dim.axes().empty() ? std::string(kWhole) : absl::StrJoin(dim.axes(), "+"));
  }
  if (items.empty()) items.emplace_back(kWhole);
  if (!layout.partial().empty()) {
    items.push_back(absl::StrCat(kSum, absl::StrJoin(layout.partial(), "+")));
  }
  return absl::StrJoin(items, ",");
}

}  // namespace shardplan::cli
