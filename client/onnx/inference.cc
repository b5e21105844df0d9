#include "client/onnx/inference.h"

#include <algorithm>
#include <exception>
#include <map>
#include <string>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/onnx/preconditions.h"
#include "client/onnx/protos.h"
#include "onnx/defs/schema.h"

namespace shardplan::onnx_import {
namespace {

constexpr size_t kMaxCauseBytes = 400;
constexpr size_t kListedInputs = 8;

class Context final : public onnx::InferenceContext {
 public:
  Context(const Step& step, const onnx::OpSchema& schema)
      : step_(step),
        schema_(schema),
        inputs_(step.inputs.size()),
        outputs_(step.node->output_size()) {
    for (size_t index = 0; index < inputs_.size(); ++index) {
      const Value* value = step.inputs[index];
      if (value == nullptr) continue;
      onnx::TypeProto::Tensor& type = *inputs_[index].mutable_tensor_type();
      type.set_elem_type(value->type.code);
      onnx::TensorShapeProto& shape = *type.mutable_shape();
      for (const int64_t size : value->shape) shape.add_dim()->set_dim_value(size);
    }
  }

  const onnx::AttributeProto* getAttribute(const std::string& name) const override {
    const onnx::AttributeProto* found = FindAttribute(step_, name);
    // The library's inference takes another default for this one than its specification does.
    const bool misread = found == nullptr && step_.op == "STFT" && name == "onesided";
    return misread ? &schema_.attributes().at(name).default_value : found;
  }
  size_t getNumInputs() const override { return inputs_.size(); }
  const onnx::TypeProto* getInputType(size_t index) const override {
    return step_.inputs.at(index) != nullptr ? &inputs_[index] : nullptr;
  }
  const onnx::TensorProto* getInputData(size_t index) const override {
    const Value* value = step_.inputs.at(index);
    if (value == nullptr || !value->numbers) return nullptr;
    const auto [entry, added] = data_.try_emplace(index);
    if (added) entry->second = WriteTensor(*value);
    // Runtimes take a list of one number for a scalar here, and exporters rely on it.
    if (step_.op == "Range" && value->elements() == 1) entry->second.clear_dims();
    return &entry->second;
  }
  size_t getNumOutputs() const override { return outputs_.size(); }
  onnx::TypeProto* getOutputType(size_t index) override { return &outputs_.at(index); }
  onnx::GraphInferencer* getGraphAttributeInferencer(const std::string& /*name*/) override {
    throw std::runtime_error("its subgraph is not supported");
  }
  const onnx::SparseTensorProto* getInputSparseData(size_t /*index*/) const override {
    return nullptr;
  }
  const onnx::TensorShapeProto* getSymbolicInput(size_t /*index*/) const override {
    return nullptr;
  }

 private:
  const Step& step_;
  const onnx::OpSchema& schema_;
  std::vector<onnx::TypeProto> inputs_;
  std::vector<onnx::TypeProto> outputs_;
  mutable std::map<size_t, onnx::TensorProto> data_;
};

const onnx::OpSchema* FindSchema(const Step& step, int opset) {
  const onnx::OpSchema* schema = onnx::OpSchemaRegistry::Instance()->GetSchema(
      std::string(step.op), opset, std::string(step.domain));
  // Files go on using an operator after its deprecation.
  return schema != nullptr && schema->Deprecated() ? FindSchema(step, schema->SinceVersion() - 1)
                                                   : schema;
}

// The library reports by exception.
std::string CauseOf(const std::exception& error) {
  std::string cause = std::string(error.what()).substr(0, kMaxCauseBytes);
  absl::RemoveExtraAsciiWhitespace(&cause);
  return cause;
}

absl::Status BadInputs(const Step& step, std::string_view cause) {
  std::vector<std::string> shapes;
  for (const Value* input : step.inputs) {
    if (input == nullptr || shapes.size() == kListedInputs) continue;
    shapes.push_back(absl::StrCat(input->type.dtype, "[", absl::StrJoin(input->shape, ","), "]"));
  }
  const std::string_view output = step.node->output().empty() ? "" : step.node->output(0).c_str();
  return BadTensor(output, absl::StrCat("cannot be inferred from ", absl::StrJoin(shapes, ", "),
                                        " by ", BadNode(step, cause).message()));
}

// The library leaves these to their function bodies.
void InferWithoutFunction(const Step& step, Context& context) {
  if (!step.domain.empty()) return;
  if (step.op == "GroupNormalization" || step.op == "MeanVarianceNormalization") {
    *context.getOutputType(0) = *context.getInputType(0);
  } else if (step.op == "GreaterOrEqual" || step.op == "LessOrEqual") {
    FindSchema(step, /*opset=*/16)->GetTypeAndShapeInferenceFunction()(context);
  }
}

}  // namespace

PartialType ReadType(const onnx::TypeProto& type) {
  PartialType partial;
  partial.code = type.tensor_type().elem_type();
  if (!type.tensor_type().has_shape()) return partial;
  partial.dimensions.emplace();
  for (const auto& dimension : type.tensor_type().shape().dim()) {
    // Some exporters write -1 for a dynamic dimension.
    const bool is_static = dimension.has_dim_value() && dimension.dim_value() >= 0;
    partial.dimensions->push_back(
        {.size = is_static ? std::optional(dimension.dim_value()) : std::nullopt,
         .symbol = dimension.dim_param()});
  }
  return partial;
}

absl::StatusOr<bool> CheckNode(const Step& step, int opset) {
  const onnx::OpSchema* schema = FindSchema(step, opset);
  if (schema == nullptr) return false;
  try {
    schema->Verify(*step.node);
  } catch (const std::exception& error) {
    return BadNode(step, CauseOf(error));
  }
  // `Verify` misses gaps in a variadic list, and what a function's caller left out.
  for (size_t index = 0; index < step.inputs.size(); ++index) {
    const auto& formal = schema->inputs()[std::min(index, schema->inputs().size() - 1)];
    if (step.inputs[index] == nullptr && formal.GetOption() != onnx::OpSchema::Optional) {
      return BadNode(step, absl::StrCat("its input ", index, " is missing"));
    }
  }
  return true;
}

absl::StatusOr<std::vector<PartialType>> InferTypes(const Step& step, int opset) {
  if (const std::string fault = BrokenPrecondition(step); !fault.empty()) {
    return BadInputs(step, fault);
  }
  const onnx::OpSchema& schema = *FindSchema(step, opset);
  Context context(step, schema);
  try {
    if (schema.has_type_and_shape_inference_function()) {
      schema.GetTypeAndShapeInferenceFunction()(context);
    } else {
      InferWithoutFunction(step, context);
    }
    schema.CheckInputOutputType(context);
  } catch (const std::exception& error) {
    return BadInputs(step, CauseOf(error));
  }
  std::vector<PartialType> types;
  for (size_t index = 0; index < context.getNumOutputs(); ++index) {
    const onnx::TypeProto& type = *context.getOutputType(index);
    types.push_back(ReadType(type));
    for (int axis = 0; axis < type.tensor_type().shape().dim_size(); ++axis) {
      (*types.back().dimensions)[axis].symbol = {};
      if (type.tensor_type().shape().dim(axis).dim_value() < 0) {
        return BadInputs(step, "a dimension comes out negative");
      }
    }
  }
  // The library does not check this, and it shows a model that was traced at other sizes.
  if (step.op == "Reshape" && types[0].dimensions) {
    double elements = 1;
    for (const Dimension& dimension : *types[0].dimensions) {
      if (!dimension.size) return types;
      elements *= static_cast<double>(*dimension.size);
    }
    if (elements != step.inputs[0]->elements()) {
      return BadInputs(step, "the new shape has another number of elements");
    }
  }
  return types;
}

}  // namespace shardplan::onnx_import
