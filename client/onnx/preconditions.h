#pragma once

#include <string>

#include "client/onnx/program.h"

namespace shardplan::onnx_import {

// The ONNX library's inference trusts some of what a node says, and on a malformed one would divide
// by zero, read out of bounds or fill the memory. Says what is wrong with such a node; else empty.
std::string BrokenPrecondition(const Step& step);

}  // namespace shardplan::onnx_import
