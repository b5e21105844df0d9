#include "client/onnx/folding.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <numeric>
#include <string_view>

#include "client/onnx/protos.h"

namespace shardplan::onnx_import {
namespace {

using Index = Shape;
using Element = std::optional<Number>;
// An output's element at an index. Empty where the operands are out of range.
using Rule = std::function<Element(Index)>;

struct Arithmetic {
  std::string_view op;
  Number (*apply)(Number, Number);
};

// An operator of one operand gets it twice.
constexpr auto kElementwise = std::to_array<Arithmetic>({
    {"Add", [](Number a, Number b) { return a + b; }},
    {"Sub", [](Number a, Number b) { return a - b; }},
    {"Mul", [](Number a, Number b) { return a * b; }},
    {"Div", [](Number a, Number b) { return a / b; }},
    {"Mod", [](Number a, Number b) { return a - b * std::floor(a / b); }},
    {"Pow", [](Number a, Number b) { return std::pow(a, b); }},
    {"Min", [](Number a, Number b) { return std::min(a, b); }},
    {"Max", [](Number a, Number b) { return std::max(a, b); }},
    {"Equal", [](Number a, Number b) -> Number { return a == b; }},
    {"Less", [](Number a, Number b) -> Number { return a < b; }},
    {"LessOrEqual", [](Number a, Number b) -> Number { return a <= b; }},
    {"Greater", [](Number a, Number b) -> Number { return a > b; }},
    {"GreaterOrEqual", [](Number a, Number b) -> Number { return a >= b; }},
    {"And", [](Number a, Number b) -> Number { return a != 0 && b != 0; }},
    {"Or", [](Number a, Number b) -> Number { return a != 0 || b != 0; }},
    {"Xor", [](Number a, Number b) -> Number { return a != b; }},
    {"Not", [](Number a, Number) -> Number { return a == 0; }},
    {"Neg", [](Number a, Number) { return -a; }},
    {"Abs", [](Number a, Number) { return std::abs(a); }},
    {"Floor", [](Number a, Number) { return std::floor(a); }},
    {"Ceil", [](Number a, Number) { return std::ceil(a); }},
    {"Round", [](Number a, Number) { return std::nearbyint(a); }},
    {"Sqrt", [](Number a, Number) { return std::sqrt(a); }},
    {"Reciprocal", [](Number a, Number) { return 1 / a; }},
});

constexpr auto kReductions = std::to_array<Arithmetic>({
    {"ReduceSum", kElementwise[0].apply},
    {"ReduceProd", kElementwise[2].apply},
    {"ReduceMin", kElementwise[6].apply},
    {"ReduceMax", kElementwise[7].apply},
});

constexpr auto kCopies = std::to_array<std::string_view>(
    {"Identity", "Reshape", "Squeeze", "Unsqueeze", "Flatten", "Cast", "CastLike"});

// Reads with broadcasting.
Element At(const Value& value, const Index& index) {
  if (index.size() < value.shape.size()) return std::nullopt;
  const size_t skipped = index.size() - value.shape.size();
  int64_t offset = 0;
  for (size_t axis = 0; axis < value.shape.size(); ++axis) {
    const int64_t place = value.shape[axis] == 1 ? 0 : index[skipped + axis];
    if (place < 0 || place >= value.shape[axis]) return std::nullopt;
    offset = offset * value.shape[axis] + place;
  }
  return (*value.numbers)[offset];
}

std::optional<size_t> AxisOf(int64_t axis, const Value& value) {
  if (axis < 0) axis += std::ssize(value.shape);
  if (axis < 0 || axis >= std::ssize(value.shape)) return std::nullopt;
  return axis;
}

// An argument that later opsets made an input.
Shape Argument(const Step& step, size_t input, std::string_view attribute) {
  if (const Value* value = step.input(input)) {
    return {value->numbers->begin(), value->numbers->end()};
  }
  const std::span<const int64_t> ints = step.Ints(attribute);
  return {ints.begin(), ints.end()};
}

Rule Elementwise(const Step& step, Number (*apply)(Number, Number)) {
  if (step.Int("fmod", 0) != 0) apply = [](Number a, Number b) { return std::fmod(a, b); };
  return [&step, apply](const Index& index) -> Element {
    Element result = At(*step.inputs[0], index);
    if (result && step.inputs.size() == 1) return apply(*result, *result);
    for (size_t i = 1; i < step.inputs.size() && result; ++i) {
      const Element next = step.inputs[i] != nullptr ? At(*step.inputs[i], index) : std::nullopt;
      result = next ? Element(apply(*result, *next)) : std::nullopt;
    }
    return result;
  };
}

Rule Slice(const Step& step) {
  const Value& data = *step.inputs[0];
  const Shape starts = Argument(step, 1, "starts");
  const Shape axes = Argument(step, 3, "axes");
  const Shape steps = Argument(step, 4, "steps");
  Index first(data.shape.size(), 0);
  Index stride(data.shape.size(), 1);
  for (size_t i = 0; i < starts.size(); ++i) {
    const auto axis = AxisOf(i < axes.size() ? axes[i] : static_cast<int64_t>(i), data);
    if (!axis) return nullptr;
    const int64_t size = data.shape[*axis];
    const int64_t start = starts[i] < 0 ? starts[i] + size : starts[i];
    first[*axis] = std::max<int64_t>(0, std::min(start, size - 1));
    if (i < steps.size()) stride[*axis] = std::clamp(steps[i], -size, size);
  }
  return [&data, first, stride](Index index) {
    for (size_t axis = 0; axis < std::min(index.size(), first.size()); ++axis) {
      index[axis] = first[axis] + index[axis] * stride[axis];
    }
    return At(data, index);
  };
}

Rule Gather(const Step& step, size_t axis) {
  return [&data = *step.inputs[0], &indices = *step.inputs[1], axis](Index index) -> Element {
    if (axis + indices.shape.size() > index.size()) return std::nullopt;
    const auto first = index.begin() + static_cast<ptrdiff_t>(axis);
    const auto last = first + std::ssize(indices.shape);
    const Element picked = At(indices, {first, last});
    if (!picked) return std::nullopt;
    const auto place = static_cast<int64_t>(*picked);
    index.insert(index.erase(first, last), place < 0 ? place + data.shape[axis] : place);
    return At(data, index);
  };
}

// Operators that work along the attribute "axis".
Rule AlongAxis(const Step& step, size_t output) {
  const auto axis = AxisOf(step.Int("axis", 0), *step.inputs[0]);
  if (!axis || std::ranges::contains(step.inputs, nullptr)) return nullptr;
  if (step.op == "Gather") return Gather(step, *axis);
  if (*axis >= step.outputs[output]->shape.size()) return nullptr;
  return [&step, output, axis = static_cast<int64_t>(*axis)](Index index) -> Element {
    if (step.op == "Split") {
      for (size_t i = 0; i < output; ++i) index[axis] += step.outputs[i]->size(axis);
      return At(*step.inputs[0], index);
    }
    for (const Value* input : step.inputs) {
      if (index[axis] < input->size(axis)) return At(*input, index);
      index[axis] -= input->size(axis);
    }
    return std::nullopt;
  };
}

Rule Transpose(const Step& step) {
  return [&data = *step.inputs[0], order = step.Ints("perm")](const Index& index) -> Element {
    Index source(index.rbegin(), index.rend());
    for (size_t i = 0; i < std::min(order.size(), index.size()); ++i) {
      if (order[i] < 0 || order[i] >= std::ssize(source)) return std::nullopt;
      source[order[i]] = index[i];
    }
    return At(data, source);
  };
}

// For a step whose inputs' numbers are all known.
Rule RuleOf(const Step& step, size_t output) {
  const Value& first = *step.inputs[0];
  if (const auto found = std::ranges::find(kElementwise, step.op, &Arithmetic::op);
      found != kElementwise.end()) {
    return Elementwise(step, found->apply);
  }
  if (step.op == "Gather" || step.op == "Concat" || step.op == "Split") {
    return AlongAxis(step, output);
  }
  if (step.op == "Slice") return Slice(step);
  if (step.op == "Transpose") return Transpose(step);
  if (step.op == "Expand") return [&first](const Index& index) { return At(first, index); };
  if (step.op == "Where") {
    return [&step, &first](const Index& index) -> Element {
      const Element condition = At(first, index);
      return condition ? At(*step.inputs[*condition != 0 ? 1 : 2], index) : std::nullopt;
    };
  }
  if (step.op == "Range") {
    return [start = first.scalar(), delta = step.inputs[2]->scalar()](const Index& index) {
      return start && delta && index.size() == 1 ? Element(*start + *delta * index[0]) : Element();
    };
  }
  if (step.op == "ConstantOfShape") {
    Value fill;
    fill.numbers = {0};
    if (const onnx::AttributeProto* attribute = FindAttribute(step, "value")) {
      fill.numbers.reset();
      if (!ReadLiteral(*attribute, fill).ok()) return nullptr;
    }
    return [number = fill.scalar()](const Index&) { return number; };
  }
  return nullptr;
}

std::optional<Numbers> Tabulate(const Rule& rule, const Value& output) {
  if (!rule) return std::nullopt;
  Numbers numbers(static_cast<size_t>(output.elements()));
  Index index(output.shape.size(), 0);
  for (Number& number : numbers) {
    const Element element = rule(index);
    if (!element) return std::nullopt;
    number = *element;
    for (size_t axis = index.size(); axis-- > 0;) {
      if (++index[axis] < output.shape[axis]) break;
      index[axis] = 0;
    }
  }
  return numbers;
}

std::optional<Numbers> Evaluate(const Step& step, size_t output) {
  const Value& first = *step.inputs[0];
  const Value& result = *step.outputs[output];
  if (step.op == "Size") return Numbers{first.elements()};
  if (step.op == "Shape") {
    const int64_t rank = std::ssize(first.shape);
    const int64_t start = step.Int("start", 0);
    Numbers sizes(
        first.shape.begin() + std::clamp<int64_t>(start < 0 ? start + rank : start, 0, rank),
        first.shape.end());
    sizes.resize(static_cast<size_t>(result.elements()));
    return sizes;
  }
  if (std::ranges::contains(kCopies, step.op)) return first.numbers;
  const auto unknown = [](const Value* input) { return input != nullptr && !input->numbers; };
  if (std::ranges::any_of(step.inputs, unknown)) return std::nullopt;
  if (const auto found = std::ranges::find(kReductions, step.op, &Arithmetic::op);
      found != kReductions.end() && !first.numbers->empty()) {
    const Numbers& all = *first.numbers;
    return Numbers{std::accumulate(all.begin() + 1, all.end(), all[0], found->apply)};
  }
  return Tabulate(RuleOf(step, output), result);
}

}  // namespace

std::optional<Numbers> Fold(const Step& step, size_t output) {
  const Value& result = *step.outputs[output];
  if (step.input(0) == nullptr || result.elements() > kMaxKnownElements) return std::nullopt;
  std::optional<Numbers> numbers = Evaluate(step, output);
  if (!numbers || static_cast<double>(numbers->size()) != result.elements()) return std::nullopt;
  for (Number& number : *numbers) {
    const Element represented = Represent(number, result.type);
    if (!represented) return std::nullopt;
    number = *represented;
  }
  return numbers;
}

}  // namespace shardplan::onnx_import
