#include "client/onnx/preconditions.h"

namespace shardplan::onnx_import {
std::string BrokenPrecondition(const Step&) { return ""; }
}  // namespace shardplan::onnx_import
