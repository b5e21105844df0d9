// The ONNX library's checks and shape inference, one node at a time. Its whole-model entry points
// are not used: the checker opens external files, and inference skips what it cannot work out.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "client/onnx/dimensions.h"
#include "client/onnx/program.h"

namespace onnx {
class TypeProto;
}  // namespace onnx

namespace shardplan::onnx_import {

// Its symbols point into `type`.
PartialType ReadType(const onnx::TypeProto& type);

// Checks the node's attributes and its numbers of inputs and outputs. False if the library does
// not define the operator in that version of its domain.
absl::StatusOr<bool> CheckNode(const Step& step, int opset);

// One for each output that the node lists. The node must have passed `CheckNode`.
absl::StatusOr<std::vector<PartialType>> InferTypes(const Step& step, int opset);

}  // namespace shardplan::onnx_import
