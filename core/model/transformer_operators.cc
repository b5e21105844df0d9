#include "core/model/transformer_operators.h"

#include <utility>

namespace shardplan {

using Operators = TransformerOperators;

Operators::Tensor Operators::Activate(std::string_view mlp, Tensor gate, Tensor up) {
  if (shape_.fused_kernels && gate != nullptr) {
    return graph_.Add({.name = Child(mlp, "gating"),
                       .op = "aten.glu",
                       .inputs = {gate, up},
                       .saved = {gate, up}});
  }
  const Tensor activated = Activation(Child(mlp, "act_fn"), gate == nullptr ? up : gate);
  return gate == nullptr ? activated : Multiply(Child(mlp, "gating"), activated, up);
}

Operators::Tensor Operators::Activation(const std::string& name, Tensor x) {
  if (shape_.activation == ActivationKind::kUnfusedGelu && !shape_.fused_kernels)
    return UnfusedGelu(name, x);
  if (shape_.activation == ActivationKind::kRelu) {
    return graph_.Add({.name = name, .op = "aten.relu", .inputs = {x}, .saves_output = true});
  }
  const bool silu = shape_.activation == ActivationKind::kSilu;
  return graph_.Add(
      {.name = name, .op = silu ? "aten.silu" : "aten.gelu", .inputs = {x}, .saved = {x}});
}

// x / 2 * (1 + tanh(a * (x + b * x^3)))
Operators::Tensor Operators::UnfusedGelu(std::string_view name, Tensor x) {
  const Tensor half = Elementwise(Child(name, "half"), "aten.mul", {x});
  Tensor y =
      graph_.Add({.name = Child(name, "cube"), .op = "aten.pow", .inputs = {x}, .saved = {x}});
  y = Elementwise(Child(name, "scale_cube"), "aten.mul", {y});
  y = Elementwise(Child(name, "add_cube"), "aten.add", {x, y});
  y = Tanh(Child(name, "tanh"), Elementwise(Child(name, "scale"), "aten.mul", {y}));
  return Multiply(std::string(name), half, Elementwise(Child(name, "add_one"), "aten.add", {y}));
}

Operators::Tensor Operators::Norm(std::string_view name, Tensor x) {
  const Output vector = {{Width(x)}, dtype_};
  const Tensor weight = Weight(Child(name, "weight"), vector);
  const double statistic_bytes = Rows(x) * kF32Bytes;
  if (shape_.norm == NormKind::kLayer) {
    const Tensor bias = Weight(Child(name, "bias"), vector);
    return graph_.Add({.name = std::string(name),
                       .op = "aten.layer_norm",
                       .inputs = {x, weight, bias},
                       .saved = {x, weight, bias},
                       .saved_extra_bytes = 2 * statistic_bytes});
  }
  if (shape_.fused_kernels) {
    return graph_.Add({.name = std::string(name),
                       .op = "aten.rms_norm",
                       .inputs = {x, weight},
                       .saved = {x, weight},
                       .saved_extra_bytes = statistic_bytes});
  }
  const Tensor wide = Cast(Child(name, "upcast"), x, kF32);
  const Tensor squares = Elementwise(Child(name, "square"), "aten.pow", {wide});
  const Tensor unit = graph_.Add({.name = Child(name, "normalize"),
                                  .op = "aten.mul",
                                  .inputs = {wide, squares},
                                  .saved = {wide},
                                  .saved_extra_bytes = statistic_bytes});
  // The weight's gradient needs the normalised values in the type that it multiplied.
  const Tensor weighted_like = shape_.norm == NormKind::kGemmaRms ? unit : x;
  return graph_.Add({.name = std::string(name),
                     .op = "aten.mul",
                     .inputs = {unit, weight},
                     .outputs = {Writer::Like(x)},
                     .saved = {weight},
                     .saved_extra_bytes = Writer::Bytes(weighted_like)});
}

Operators::Tensor Operators::Weight(std::string_view name, const Output& type) {
  return graph_.Weight(name, type, /*trained=*/shape_.trainable_parameters == 0);
}

std::vector<Operators::Tensor> Operators::Operands(std::string_view name, Tensor x,
                                                   const Writer::Dims& dims) {
  const bool quantized = !shape_.frozen_dtype.empty();
  const Tensor weight = Weight(Child(name, "weight"),
                               {dims, quantized ? std::string_view(shape_.frozen_dtype) : dtype_});
  const auto elements = static_cast<int64_t>(Writer::Elements(weight));
  std::vector<Tensor> operands = {x, weight};
  if (quantized && Writer::Bytes(weight) < 2 * Writer::Elements(weight)) {
    constexpr int64_t kBlock = 64;
    operands.push_back(graph_.Weight(Child(name, "scales"), {{(elements - 1) / kBlock + 1}, kF32},
                                     /*trained=*/false));
  }
  if (shape_.fp8_matmuls) {  // The matrix and its transpose, cast once a step.
    operands.push_back(
        graph_.Weight(Child(name, "fp8_copies"), {{2, elements}, "f8"}, /*trained=*/false));
  }
  return operands;
}

Operators::Tensor Operators::Linear(const std::string& name, Tensor x, int64_t width, bool bias) {
  return Linear(name, x, width, bias, {WithWidth(x, width)}).front();
}

std::vector<Operators::Tensor> Operators::Linear(const std::string& name, Tensor x, int64_t width,
                                                 bool bias, std::vector<Output> outputs) {
  std::vector<Tensor> inputs = Operands(name, x, {width, Width(x)});
  if (bias) inputs.push_back(Weight(Child(name, "bias"), {{width}, dtype_}));
  return graph_.AddMany({.name = name,
                         .op = shape_.fp8_matmuls ? "aten._scaled_mm" : "aten.linear",
                         .inputs = inputs,
                         .outputs = std::move(outputs),
                         .flops = MatmulFlops(x, width),
                         .saved = {x, inputs[1]}});
}

Operators::Tensor Operators::GroupedLinear(const std::string& name, Tensor x, int64_t groups,
                                           int64_t width) {
  const std::vector<Tensor> inputs = Operands(name, x, {groups, Width(x), width});
  return graph_.Add({.name = name,
                     .op = shape_.fp8_matmuls ? "aten._scaled_grouped_mm" : "aten._grouped_mm",
                     .inputs = inputs,
                     .outputs = {WithWidth(x, width)},
                     .flops = MatmulFlops(x, width),
                     .saved = {x, inputs[1]}});
}

Operators::Tensor Operators::Adapters(Tensor x, int64_t parameters) {
  const Tensor weight = graph_.Weight("adapters.weight", {{parameters}, dtype_}, /*trained=*/true);
  return graph_.Add({.name = "adapters",
                     .op = "lora",
                     .inputs = {x, weight},
                     .flops = 2 * Rows(x) * static_cast<double>(parameters),
                     .saved = {x, weight}});
}

Operators::Tensor Operators::SoftCap(std::string_view name, Tensor x) {
  x = Tanh(Child(name, "tanh"), Elementwise(Child(name, "divide"), "aten.div", {x}));
  return Elementwise(std::string(name), "aten.mul", {x});
}

Operators::Tensor Operators::Tanh(std::string name, Tensor x) {
  return graph_.Add(
      {.name = std::move(name), .op = "aten.tanh", .inputs = {x}, .saves_output = true});
}

Operators::Tensor Operators::Multiply(std::string name, Tensor x, Tensor y) {
  return graph_.Add({.name = std::move(name), .op = "aten.mul", .inputs = {x, y}, .saved = {x, y}});
}

Operators::Tensor Operators::Dropout(std::string name, Tensor x) {
  if (!training_) return x;
  return graph_.Add({.name = std::move(name),
                     .op = "aten.dropout",
                     .inputs = {x},
                     .saved_extra_bytes = Writer::Elements(x)});  // A mask of bytes.
}

Operators::Tensor Operators::Cast(std::string name, Tensor x, std::string_view dtype) {
  if (x->dtype() == dtype) return x;
  return graph_.Add(
      {.name = std::move(name), .op = "aten.to", .inputs = {x}, .outputs = {WithDtype(x, dtype)}});
}

Operators::Tensor Operators::Elementwise(std::string name, std::string_view op,
                                         std::vector<Tensor> inputs) {
  return graph_.Add({.name = std::move(name), .op = op, .inputs = std::move(inputs)});
}

}  // namespace shardplan
