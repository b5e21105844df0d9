#include "client/onnx/graph_writer.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/onnx/modules.h"
#include "client/onnx/operators.h"
#include "core/base/errors.h"
#include "utf8_validity.h"

namespace shardplan::onnx_import {
namespace {

// The API's limits.
constexpr double kMaxExtraBytes = 0x1p60;
constexpr double kMaxFlops = 1e30;

constexpr int kListedOperators = 12;
constexpr Operator kUnknownOperator = {.keeps = Keeps::kEverything};

// ONNX's strings may hold any bytes; the API's may not.
std::string Utf8(std::string_view text) {
  return utf8_range::IsStructurallyValid(text) ? std::string(text) : absl::CHexEscape(text);
}

// ONNX lets nodes share a name, and tensors too if they are in different subgraphs.
class UniqueNames {
 public:
  std::string Take(std::string_view wanted) {
    const std::string stem = Utf8(wanted);
    std::string name = stem;
    while (name.empty() || !uses_.try_emplace(name, 1).second) {
      name = absl::StrCat(stem, "#", ++uses_[stem]);
    }
    return name;
  }

 private:
  absl::flat_hash_map<std::string, int> uses_;
};

bool HasBit(uint32_t bits, size_t index) { return index < 32 && ((bits >> index) & 1U) != 0; }

// Whether every boundary between the dimensions of `from` is one in `to` as well.
bool OnlySplits(const Shape& from, const Shape& to) {
  int64_t before = 1;
  int64_t after = 1;
  auto next = to.begin();
  for (const int64_t size : from) {
    before *= size;
    while (after < before && next != to.end()) after *= *next++;
    if (after != before) return false;
  }
  return true;
}

// A scalar or a list of sizes, which PyTorch would pass as a number and not as a tensor.
bool IsArgument(const Value& value) {
  return value.is_constant() &&
         (value.elements() <= 1 ||
          (!value.type.floating && value.shape.size() == 1 && value.elements() <= 2 * kMaxRank));
}

class GraphWriter {
 public:
  GraphWriter(const Program& program, const ElementType& float32)
      : program_(program), float32_(float32), facts_(program.values.size()) {}

  client::OnnxModel Write(std::string_view name) && {
    model_.graph.set_name(Utf8(name));
    std::vector<bool> views;
    views.reserve(program_.steps.size());
    for (const Step& step : program_.steps) {
      views.push_back(TraceView(step));
      // An If reads the weights of the branch that was not traced.
      if (!views.back() || step.op == "If") FindWeights(step);
    }
    for (size_t index = 0; index < views.size(); ++index) {
      AddNode(program_.steps[index], views[index]);
    }
    for (const Value* output : program_.outputs) model_.graph.add_outputs(NameOf(*output));
    NoteAssumptions();
    return std::move(model_);
  }

 private:
  struct Facts {
    const Value* base = nullptr;  // Whose storage a view shares.
    const v1::Tensor* tensor = nullptr;
    bool strided = false;
    bool is_weight = false;
    bool has_gradient = false;
  };

  static const Operator& OperatorOf(const Step& step) {
    const Operator* known = FindOperator(step);
    return known != nullptr ? *known : kUnknownOperator;
  }

  const ElementType& TypeOf(const Value& value) const {
    return value.type.dtype == "f32" ? float32_ : value.type;
  }

  const Value& BaseOf(const Value& value) const {
    const Value* base = facts_[value.id].base;
    return base != nullptr ? *base : program_.values[value.id];
  }

  Aliasing AliasingOf(const Step& step) const {
    if (step.is_view) return Aliasing::kStrided;
    if (FindOperator(step) == nullptr || step.input(0) == nullptr) return Aliasing::kCopies;
    const bool idle = step.op == "Dropout"
                          ? !Drops(step)
                          : step.op.starts_with("Cast") &&
                                TypeOf(*step.inputs[0]).dtype == TypeOf(*step.outputs[0]).dtype;
    return idle ? Aliasing::kSameLayout : OperatorOf(step).aliasing;
  }

  bool TraceView(const Step& step) {
    const Aliasing aliasing = AliasingOf(step);
    if (aliasing == Aliasing::kCopies) return false;
    const Value& input = *step.inputs[0];
    const bool strided = facts_[input.id].strided;
    if (aliasing == Aliasing::kReshapes && strided &&
        !OnlySplits(input.shape, step.outputs[0]->shape)) {
      return false;
    }
    for (const Value* output : step.outputs) {
      facts_[output->id].base = &BaseOf(input);
      facts_[output->id].strided = strided || aliasing == Aliasing::kStrided;
    }
    return true;
  }

  void FindWeights(const Step& step) {
    const Operator& traits = OperatorOf(step);
    for (size_t index = 0; index < step.inputs.size(); ++index) {
      if (step.inputs[index] == nullptr) continue;
      const Value& base = BaseOf(*step.inputs[index]);
      if (base.origin == Origin::kComputed || base.origin == Origin::kInput) continue;
      if (!base.type.floating || base.elements() <= 1) continue;
      bool placed_as_weight = HasBit(traits.weight_inputs, index);
      if (base.origin == Origin::kStaticInput) {
        // Batches of matrices are data, and a vector that is added or multiplied is not.
        if (step.op == "MatMul" || step.op == "Gather") placed_as_weight &= base.shape.size() == 2;
        placed_as_weight |= base.shape.size() == 1 && (step.op == "Add" || step.op == "Mul");
      }
      const bool trained = !HasBit(traits.frozen_inputs, index) &&
                           (placed_as_weight || base.origin == Origin::kInitializer);
      facts_[base.id].is_weight |= trained;
    }
  }

  v1::Tensor::Kind KindOf(const Value& value) const {
    if (facts_[value.id].is_weight) return v1::Tensor::PARAMETER;
    if (value.origin == Origin::kComputed) return v1::Tensor::ACTIVATION;
    const bool fed = value.origin == Origin::kInput || value.origin == Origin::kStaticInput;
    return fed ? v1::Tensor::INPUT : v1::Tensor::CONSTANT;
  }

  // Lists a tensor when it is first named.
  const std::string& NameOf(const Value& value) {
    Facts& facts = facts_[value.id];
    if (facts.tensor != nullptr) return facts.tensor->name();
    v1::Tensor& tensor = *model_.graph.add_tensors();
    tensor.set_name(tensor_names_.Take(value.name));
    tensor.set_kind(KindOf(value));
    tensor.set_dtype(TypeOf(value).dtype);
    tensor.mutable_shape()->Assign(value.shape.begin(), value.shape.end());
    facts.tensor = &tensor;
    if (facts.is_weight) {
      facts.has_gradient = true;
      parameters_ += value.elements();
      fed_weights_ += value.origin == Origin::kStaticInput ? 1 : 0;
    }
    return tensor.name();
  }

  void AddNode(const Step& step, bool is_view) {
    v1::Node& node = *model_.graph.add_nodes();
    node.set_name(node_names_.Take(step.name));
    node.set_op(Utf8(step.op));
    if (utf8_range::IsStructurallyValid(step.module)) node.set_module(step.module);
    node.set_colocation(Utf8(step.colocation));
    node.set_view(is_view);
    node.set_causal(IsCausal(step));
    Values inputs = step.inputs;
    // CastLike reads only the type of its second input.
    if (step.op == "CastLike" && FindOperator(step) != nullptr) inputs.resize(1);
    bool has_backward = false;
    for (size_t index = 0; index < inputs.size(); ++index) {
      const Value*& input = inputs[index];
      if (input != nullptr && IsArgument(*input) && !(is_view && index == 0)) input = nullptr;
      if (input == nullptr) continue;
      node.add_inputs(NameOf(*input));
      has_backward |= facts_[input->id].has_gradient;
    }
    bool passes_gradient = false;
    for (const Value* output : step.outputs) {
      node.add_outputs(NameOf(*output));
      passes_gradient |= facts_[output->id].has_gradient = has_backward && output->type.floating;
    }
    if (FindOperator(step) == nullptr) {
      ++model_.unknown_operators[Utf8(
          absl::StrCat(step.domain, step.domain.empty() ? "" : ".", step.op))];
    }
    const Operator& traits = OperatorOf(step);
    if (traits.flops != nullptr) node.set_flops(std::min(kMaxFlops, traits.flops(step)));
    if (!passes_gradient) return;
    AddSaved(step, inputs, node);
    if (traits.extra_bytes != nullptr) {
      const double bytes = traits.extra_bytes(step, TypeOf(*step.inputs[0]).bits / 8.0);
      node.set_saved_extra_bytes(static_cast<int64_t>(std::min(kMaxExtraBytes, bytes)));
    }
  }

  void AddSaved(const Step& step, Values inputs, v1::Node& node) {
    using enum Keeps;
    const Keeps keeps = OperatorOf(step).keeps;
    if (step.op == "Gemm" && FindOperator(step) != nullptr)
      inputs.resize(2);  // Its third is only added.
    const auto has_gradient = [&](const Value* value) {
      return value != nullptr && facts_[value->id].has_gradient;
    };
    const auto gradients = std::ranges::count_if(inputs, has_gradient);
    for (size_t index = 0; index < inputs.size(); ++index) {
      const Value* input = inputs[index];
      if (input == nullptr) continue;
      if (keeps == kInputs || keeps == kEverything ||
          (keeps == kIndices && !input->type.floating) ||
          (keeps == kOtherFactors && gradients > (has_gradient(input) ? 1 : 0)) ||
          (keeps == kDivisor && (index == 1 || has_gradient(inputs[1])))) {
        node.add_saved(NameOf(*input));
      }
    }
    if (keeps != kOutput && keeps != kEverything) return;
    for (const Value* output : step.outputs) node.add_saved(NameOf(*output));
  }

  void NoteUnknownOperators() {
    if (model_.unknown_operators.empty()) return;
    std::string note = "Operators of unknown cost are priced by their memory traffic alone:";
    int listed = 0;
    for (const auto& [op, count] : model_.unknown_operators) {
      if (listed++ == kListedOperators) break;
      absl::StrAppend(&note, " ", Quoted(op), " (", count, count == 1 ? " node)," : " nodes),");
    }
    note.back() = '.';
    if (const auto more = std::ssize(model_.unknown_operators) - kListedOperators; more > 0) {
      absl::StrAppend(&note, " So are ", more, " more.");
    }
    model_.assumptions.push_back(std::move(note));
  }

  void NoteAssumptions() {
    const auto note = [&](int count, std::string_view what) {
      if (count > 0) model_.assumptions.push_back(absl::StrCat(what, ": ", count, "."));
    };
    NoteUnknownOperators();
    model_.assumptions.push_back(absl::StrFormat(
        "The model has %.0f parameters, and runs as exported: no loss or dropout is added.",
        parameters_));
    const auto is_f32_weight = [](const v1::Tensor& tensor) {
      return tensor.kind() == v1::Tensor::PARAMETER && tensor.dtype() == "f32";
    };
    if (std::ranges::any_of(model_.graph.tensors(), is_f32_weight)) {
      model_.assumptions.emplace_back(
          "The model runs in float32; if it runs in 16 bits, which is far quicker, give its "
          "dtype.");
    }
    note(fed_weights_, "Inputs that are taken for weights, by where they are read");
    note(program_.folded_nodes, "Nodes that only make constants or shapes, and are in no part");
    note(program_.guessed_branches, "If nodes that are taken to run their costlier branch");
    note(program_.guessed_loops, "Loops that are taken to run to their trip count");
    if (CompleteModules(model_.graph)) {
      model_.assumptions.emplace_back("Modules are inferred from the weights' names.");
    }
  }

  const Program& program_;
  const ElementType float32_;
  std::vector<Facts> facts_;
  UniqueNames tensor_names_;
  UniqueNames node_names_;
  double parameters_ = 0;
  int fed_weights_ = 0;
  client::OnnxModel model_;
};

}  // namespace

client::OnnxModel WriteGraph(const Program& program, std::string_view name,
                             const ElementType& float32) {
  return GraphWriter(program, float32).Write(name);
}

}  // namespace shardplan::onnx_import
