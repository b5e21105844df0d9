// A model as one straight run of operators on tensors of known shapes: what the tracer makes of an
// ONNX file, and what the rest of the importer reads.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace onnx {
class NodeProto;
}  // namespace onnx

namespace shardplan::onnx_import {

inline constexpr int kMaxRank = 32;
// Only tensors this small have their contents tracked. Those that decide shapes are far smaller.
inline constexpr int kMaxKnownElements = 1024;

using Shape = std::vector<int64_t>;
using Number = long double;  // Holds every int64 and every double exactly.
using Numbers = std::vector<Number>;

struct ElementType {
  int code = 0;            // In TensorProto.DataType.
  std::string_view dtype;  // As the API spells it.
  int bits = 0;
  bool floating = false;
};

enum class Origin : uint8_t {
  kInput,
  kStaticInput,  // Not the first, and with no dynamic dimension: perhaps a weight left out.
  kInitializer,
  kLiteral,  // A Constant node's.
  kFolded,   // Worked out from constants and shapes.
  kComputed,
};

// A tensor, or a sequence of them.
struct Value {
  int id = 0;  // Its place in `Program::values`.
  std::string name;
  Origin origin = Origin::kComputed;
  ElementType type;
  Shape shape;
  std::optional<Numbers> numbers;  // In row-major order.
  std::optional<std::vector<const Value*>> items;

  double elements() const {
    double product = 1;
    for (const int64_t size : shape) product *= static_cast<double>(size);
    return product;
  }

  // A negative axis counts from the end. 1 for an axis that it lacks.
  int64_t size(int64_t axis) const {
    if (axis < 0) axis += std::ssize(shape);
    return axis >= 0 && axis < std::ssize(shape) ? shape[axis] : 1;
  }

  // Neither fed, computed nor trainable.
  bool is_constant() const {
    if (origin == Origin::kInitializer) return !type.floating || elements() <= 1;
    return origin == Origin::kLiteral || origin == Origin::kFolded;
  }

  std::optional<Number> scalar() const {
    return numbers && numbers->size() == 1 ? std::optional(numbers->front()) : std::nullopt;
  }
};

using Values = std::vector<const Value*>;

// One operator, run once.
struct Step {
  const onnx::NodeProto* node = nullptr;
  std::string name;
  std::string_view op;
  std::string_view domain;  // Empty for ONNX's own operators.
  std::string module;       // As the file states it.
  std::string colocation;
  bool is_defined = false;  // By the ONNX library, which has checked the node.
  bool is_view = false;     // Whatever its operator: a slice that a loop takes, for instance.
  Values inputs;            // Null where an optional one is left out.
  Values outputs;

  // Another step of the same node.
  Step Again(Values reads) const {
    return {node, name, op, domain, module, colocation, is_defined, false, std::move(reads), {}};
  }

  const Value* input(size_t index) const { return index < inputs.size() ? inputs[index] : nullptr; }

  // Attributes.
  int64_t Int(std::string_view attribute, int64_t fallback) const;
  std::span<const int64_t> Ints(std::string_view attribute) const;
  std::string_view Text(std::string_view attribute) const;
};

struct Program {
  std::deque<Value> values;
  std::vector<Step> steps;
  Values outputs;
  int folded_nodes = 0;
  int guessed_branches = 0;  // If nodes whose condition depends on data.
  int guessed_loops = 0;     // Loops that data may end early.
};

}  // namespace shardplan::onnx_import
