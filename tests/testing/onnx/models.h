// Serialised ONNX models for tests.
#pragma once

#include <cstdint>
#include <string>

namespace shardplan {

// From ONNX's textual syntax. Without a header of its own, the model has opset 23, and version 1 of
// the domain "custom".
std::string OnnxFromText(const std::string& text);

// Of every version of every operator that the ONNX library defines.
int OnnxSchemaCount();

// One node of that operator. Its attributes and inputs have the right types, and any values.
std::string RandomOnnxNode(int schema, uint64_t seed);

}  // namespace shardplan
