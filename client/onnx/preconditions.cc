#include "client/onnx/preconditions.h"

#include <array>
#include <string_view>

#include "absl/strings/str_cat.h"

namespace shardplan::onnx_import {
namespace {

constexpr int64_t kLarge = int64_t{1} << 30;

struct Range {
  std::string_view attribute;
  int64_t low = 0;
  int64_t high = 0;
};

// Whichever operator has them.
constexpr auto kNumbers = std::to_array<Range>({
    {"axis", -kMaxRank - 1, kMaxRank},
    {"batch_dims", 0, kMaxRank},
    {"blocksize", 1, 1 << 15},
    {"group", 1, kLarge},
    {"num_outputs", 1, 1 << 16},
});
constexpr auto kLists = std::to_array<Range>({
    {"dilations", 1, kLarge},
    {"kernel_shape", 1, kLarge},
    {"pads", -kLarge, kLarge},
    {"strides", 1, kLarge},
});

// Inputs with an element for each dimension of the output. If their contents are unknown, the
// library makes that many dimensions.
struct ShapeInput {
  std::string_view op;
  size_t index = 0;
};

constexpr auto kShapeInputs = std::to_array<ShapeInput>({
    {"AffineGrid", 1},
    {"CenterCropPad", 1},
    {"Col2Im", 1},
    {"Col2Im", 2},
    {"ConstantOfShape", 0},
    {"Expand", 1},
    {"Reshape", 1},
    {"Resize", 3},
});

std::string OutOfRange(const Range& range, int64_t value) {
  if (value >= range.low && value <= range.high) return "";
  return absl::StrCat(range.attribute, " has ", value, ", outside ", range.low, " to ", range.high);
}

}  // namespace

std::string BrokenPrecondition(const Step& step) {
  for (const Range& range : kNumbers) {
    std::string fault = OutOfRange(range, step.Int(range.attribute, range.low));
    if (!fault.empty()) return fault;
  }
  for (const Range& range : kLists) {
    for (const int64_t value : step.Ints(range.attribute)) {
      if (std::string fault = OutOfRange(range, value); !fault.empty()) return fault;
    }
  }
  for (const auto& [op, index] : kShapeInputs) {
    const Value* shape = step.op == op ? step.input(index) : nullptr;
    if (shape != nullptr && (shape->shape.size() > 1 || shape->elements() > kMaxRank)) {
      return absl::StrCat("its shape must be a list of up to ", kMaxRank, " sizes");
    }
  }
  if (step.op == "OneHot" && step.inputs[1]->elements() != 1) return "its depth must be one number";
  if (step.op == "LayerNormalization" || step.op == "RMSNormalization") {
    const int64_t rank = std::ssize(step.inputs[0]->shape);
    return OutOfRange({"axis", -rank, rank - 1}, step.Int("axis", -1));
  }
  return "";
}

}  // namespace shardplan::onnx_import
