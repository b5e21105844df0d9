#include "client/onnx/dimensions.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/onnx/importer.h"
#include "client/onnx/protos.h"
#include "core/base/errors.h"

namespace shardplan::onnx_import {
namespace {

constexpr size_t kListedNames = 16;

std::string List(const std::set<std::string>& names) {
  std::vector<std::string> quoted;
  for (const std::string& name : names) {
    quoted.push_back(quoted.size() < kListedNames ? Quoted(name) : "...");
    if (quoted.size() > kListedNames) break;
  }
  return absl::StrJoin(quoted, ", ");
}

absl::Status Unbound(const absl::Status& status, const std::set<std::string>& names) {
  ErrorDetails details = DetailsOf(status);
  details.reason = client::kUnboundDimension;
  std::string& example = details.metadata["example"];
  for (const std::string& name : names) {
    if (example.size() + name.size() > 1024) break;
    absl::StrAppend(&example, example.empty() ? "" : ",", name, "=N");
  }
  return WithDetails(status, details);
}

}  // namespace

std::optional<int64_t> Dimensions::Bind(std::string_view tensor, size_t axis,
                                        std::string_view symbol, std::set<std::string>& unbound) {
  const std::string place = absl::StrCat(tensor, ":", axis);
  for (const std::string& name : {place, std::string(symbol)}) {
    if (const auto found = given_.find(name); found != given_.end()) {
      used_.insert(name);
      return found->second;
    }
  }
  if (const auto found = seen_.find(symbol); found != seen_.end() && found->second) {
    return found->second;
  }
  unbound.insert(symbol.empty() ? place : std::string(symbol));
  return std::nullopt;
}

absl::Status Dimensions::Settle(const PartialType& inferred, const PartialType& declared,
                                Value& value) {
  if (!inferred.dimensions && !declared.dimensions) {
    return BadTensor(value.name, "its shape is not stated, and cannot be inferred");
  }
  const std::vector<Dimension>& known =
      inferred.dimensions ? *inferred.dimensions : *declared.dimensions;
  const bool ranks_agree = declared.dimensions && declared.dimensions->size() == known.size();
  Shape shape;
  std::set<std::string> unbound;
  for (size_t axis = 0; axis < std::min<size_t>(known.size(), kMaxRank + 1); ++axis) {
    const Dimension stated = ranks_agree ? (*declared.dimensions)[axis] : Dimension();
    std::optional<int64_t> size = known[axis].size ? known[axis].size : stated.size;
    if (!size) {
      size = Bind(value.name, axis, stated.symbol, unbound);
    } else if (!stated.symbol.empty()) {
      std::optional<int64_t>& seen = seen_.try_emplace(stated.symbol, size).first->second;
      if (seen != size) seen.reset();
    }
    shape.push_back(size.value_or(0));
  }
  if (!unbound.empty()) {
    return Unbound(BadTensor(value.name, absl::StrCat("the size of its dimension ", List(unbound),
                                                      " cannot be inferred")),
                   unbound);
  }
  return SetTypeAndShape(inferred.code != 0 ? inferred.code : declared.code, std::move(shape),
                         value);
}

absl::Status Dimensions::CheckInputs(
    const std::vector<std::pair<std::string_view, PartialType>>& inputs) {
  std::set<std::string> unbound;
  for (const auto& [name, type] : inputs) {
    if (!type.dimensions) continue;
    for (size_t axis = 0; axis < std::min<size_t>(type.dimensions->size(), kMaxRank); ++axis) {
      const Dimension& dimension = (*type.dimensions)[axis];
      if (!dimension.size) Bind(name, axis, dimension.symbol, unbound);
    }
  }
  if (unbound.empty()) return absl::OkStatus();
  return Unbound(InvalidField("dimensions", "no size is given for " + List(unbound)), unbound);
}

absl::Status Dimensions::CheckAllUsed() const {
  for (const auto& [name, size] : given_) {
    if (used_.contains(name)) continue;
    return InvalidField("dimensions",
                        absl::StrCat(Quoted(name), " is not a dynamic dimension of the model, ",
                                     used_.empty() ? "which has none" : "as are " + List(used_)));
  }
  return absl::OkStatus();
}

}  // namespace shardplan::onnx_import
