#pragma once

#include <string_view>

#include "client/onnx/importer.h"
#include "client/onnx/program.h"

namespace shardplan::onnx_import {

// Decides which tensors are trained, and describes each step as a node. `float32` stands in for
// that type.
client::OnnxModel WriteGraph(const Program& program, std::string_view name,
                             const ElementType& float32);

}  // namespace shardplan::onnx_import
