// Between ONNX's messages and the importer's values.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "client/onnx/program.h"

namespace onnx {
class AttributeProto;
class SparseTensorProto;
class TensorProto;
}  // namespace onnx

namespace shardplan::onnx_import {

// INVALID_ARGUMENT, worded `tensor "<name>": <cause>`.
absl::Status BadTensor(std::string_view name, std::string_view cause);

// `node "<name>" (<op>)`.
std::string Describe(const Step& step);

// INVALID_ARGUMENT, worded `<description>: <cause>`.
absl::Status BadNode(const Step& step, std::string_view cause);

// Refuses a type without a fixed size, and a shape that is negative or past the limits.
absl::Status SetTypeAndShape(int type_code, Shape shape, Value& value);

// Its type and shape, and its numbers if they are few and in the message itself.
absl::Status ReadTensor(const onnx::TensorProto& tensor, Value& value);

// As the dense tensor that it stands for.
absl::Status ReadSparseTensor(const onnx::SparseTensorProto& sparse, Value& value);

// The value of a Constant node, from its one attribute.
absl::Status ReadLiteral(const onnx::AttributeProto& attribute, Value& value);

// `value` must have numbers.
onnx::TensorProto WriteTensor(const Value& value);

// As a tensor of that type would hold it. Empty if it overflows, or the type is not tracked.
std::optional<Number> Represent(Number number, const ElementType& type);

// Null if the node has none of that name.
const onnx::AttributeProto* FindAttribute(const Step& step, std::string_view name);

// The module path that a node's exporter recorded, if any.
std::string StatedModule(const onnx::NodeProto& node);

}  // namespace shardplan::onnx_import
