// Sizes for the dimensions that a model names or leaves open.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "client/onnx/program.h"

namespace shardplan::onnx_import {

// A dimension as a model declares it, or as inference leaves it.
struct Dimension {
  std::optional<int64_t> size;
  std::string_view symbol;
};

// What is known of a tensor's type.
struct PartialType {
  int code = 0;
  std::optional<std::vector<Dimension>> dimensions;
};

class Dimensions {
 public:
  // `given` is `OnnxOptions::dimensions`, and must outlive this.
  explicit Dimensions(const std::map<std::string, int64_t>& given) : given_(given) {}

  // Sets the value's type and shape from `inferred`. Its gaps are filled from `declared`, whose
  // symbols are given or were seen earlier, as "batch*time" is on a tensor that was inferred.
  absl::Status Settle(const PartialType& inferred, const PartialType& declared, Value& value);

  // Refuses, all at once, the dimensions of the model's inputs that have no size.
  absl::Status CheckInputs(const std::vector<std::pair<std::string_view, PartialType>>& inputs);

  // Refuses a given name that no tensor used.
  absl::Status CheckAllUsed() const;

 private:
  // By "TENSOR:AXIS", or else by its symbol. Without a size, adds its name to `unbound`.
  std::optional<int64_t> Bind(std::string_view tensor, size_t axis, std::string_view symbol,
                              std::set<std::string>& unbound);

  const std::map<std::string, int64_t>& given_;
  std::set<std::string> used_;
  // Empty once a symbol has stood for two sizes.
  absl::flat_hash_map<std::string_view, std::optional<int64_t>> seen_;
};

}  // namespace shardplan::onnx_import
