// What each ONNX operator costs, on the terms of PyTorch's operators, which the cost model prices:
// flops as its FLOP counter gives them, views as eager mode has them, and what autograd saves.
#pragma once

#include <cstdint>

#include "client/onnx/program.h"

namespace shardplan::onnx_import {

enum class Aliasing : uint8_t {
  kCopies,
  kSameLayout,  // Shares its first input's storage.
  kStrided,     // Likewise, and is no longer contiguous.
  kReshapes,    // Likewise, unless it merges dimensions of a strided input.
};

// For the backward pass.
enum class Keeps : uint8_t {
  kNothing,
  kInputs,
  kOutput,
  kEverything,
  kIndices,       // The inputs that are not floating-point.
  kOtherFactors,  // Each input that another's gradient is multiplied by.
  kDivisor,       // And the dividend, if the divisor has a gradient.
};

struct Operator {
  Keeps keeps = Keeps::kNothing;
  Aliasing aliasing = Aliasing::kCopies;
  // Bit i is set if input i is where a weight goes; if it never has a gradient.
  uint32_t weight_inputs = 0;
  uint32_t frozen_inputs = 0;
  // Both need the step's required inputs and its first output.
  double (*flops)(const Step&) = nullptr;
  // Saved beside tensors, given the bytes of a floating-point element.
  double (*extra_bytes)(const Step&, double element_bytes) = nullptr;
};

// Null if its cost is unknown.
const Operator* FindOperator(const Step& step);

// Whether it is attention that skips half of its square.
bool IsCausal(const Step& step);

// Whether it is a Dropout that drops.
bool Drops(const Step& step);

}  // namespace shardplan::onnx_import
