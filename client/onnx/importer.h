// Reads an ONNX model as a graph for Partition and AutoTune. docs/onnx.md gives the rules.
//
//   const auto model = shardplan::client::ImportOnnx(bytes, {.dimensions = {{"batch", 8}}});
//   if (model.ok()) *request.mutable_graph() = model->graph;
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "shardplan/v1/model.pb.h"

namespace shardplan::client {

struct OnnxOptions {
  // The size of each dynamic dimension, by its name in the model or as "TENSOR:AXIS".
  std::map<std::string, int64_t> dimensions = {};
  // The type that the model's float32 tensors have when it runs, such as "bf16".
  std::string float_dtype = "f32";
};

struct OnnxModel {
  v1::Graph graph;
  // The operators whose arithmetic is unknown, with their numbers of nodes.
  std::map<std::string, int> unknown_operators;
  // Those, and whatever else the import had to assume, in words.
  std::vector<std::string> assumptions;
};

// A refusal's reason where dimensions lack sizes. Its metadata "example" is like "batch=N,time=N".
inline constexpr std::string_view kUnboundDimension = "UNBOUND_DIMENSION";

// `bytes` is a serialised ModelProto, which may be hostile. No weight's value is needed and no file
// is opened. Refuses with INVALID_ARGUMENT naming the node or tensor, or with RESOURCE_EXHAUSTED if
// loops and functions expand too far. Thread-safe.
absl::StatusOr<OnnxModel> ImportOnnx(std::string_view bytes, const OnnxOptions& options = {});

}  // namespace shardplan::client
