#include "client/onnx/operators.h"

#include <algorithm>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"

namespace shardplan::onnx_import {
namespace {

constexpr double kStatisticBytes = 4;  // Norms and attention keep theirs in fp32.
constexpr double kIndexBytes = 8;

double Elements(const Step& step, size_t input) { return step.inputs[input]->elements(); }
double Written(const Step& step) { return step.outputs[0]->elements(); }

double Size(const Step& step, size_t input, int64_t axis) {
  return static_cast<double>(step.inputs[input]->size(axis));
}

// The elements of an input for each index of one axis.
double Beside(const Step& step, size_t input, int64_t axis) {
  return Elements(step, input) / std::max(1.0, Size(step, input, axis));
}

double MatMulFlops(const Step& step) { return 2 * Written(step) * Size(step, 0, -1); }

double GemmFlops(const Step& step) {
  return 2 * Written(step) * Size(step, 0, step.Int("transA", 0) != 0 ? 0 : 1);
}

double ConvFlops(const Step& step) {
  return 2 * Written(step) * Beside(step, step.op == "QLinearConv" ? 3 : 1, 0);
}

double ConvTransposeFlops(const Step& step) { return 2 * Elements(step, 0) * Beside(step, 1, 0); }

double KeyLength(const Step& step) {
  return Size(step, 1, -2) + (step.input(4) != nullptr ? Size(step, 4, -2) : 0);
}

double AttentionFlops(const Step& step) {
  return 2 * KeyLength(step) * (Elements(step, 0) + Written(step));
}

double RecurrentFlops(const Step& step) {
  return 2 * Beside(step, 0, -1) * (Elements(step, 1) + Elements(step, 2));
}

// Operands are multiplied from the left, and a label is summed out once no later term has it.
double EinsumFlops(const Step& step) {
  const std::string equation =
      absl::StrReplaceAll(step.Text("equation"), {{" ", ""}, {"...", "."}, {"->", ">"}});
  std::map<char, double> sizes;
  std::map<char, size_t> last_places;
  for (size_t place = 0; place < equation.size(); ++place) last_places[equation[place]] = place;
  const bool states_result = last_places.contains('>');
  std::map<char, int> counts;
  double flops = 0;
  size_t operand = 0;
  size_t end = 0;
  const std::string_view operands = std::string_view(equation).substr(0, equation.find('>'));
  for (const std::string_view term : absl::StrSplit(operands, ',')) {
    const Value* value = step.input(operand++);
    if (value == nullptr) break;
    int64_t axis = 0;
    for (const char label : term) {
      double size = 1;
      int64_t axes = label == '.' ? std::ssize(value->shape) - std::ssize(term) + 1 : 1;
      for (; axes > 0; --axes) size *= static_cast<double>(value->size(axis++));
      sizes[label] = std::max(sizes[label], size);
      ++counts[label];
    }
    double product = 2;
    for (const auto& [label, size] : sizes) product *= size;
    if (operand > 1) flops += product;
    end += term.size() + 1;
    std::erase_if(sizes, [&](const auto& entry) {
      const bool implied = !states_result && (entry.first == '.' || counts[entry.first] == 1);
      return last_places[entry.first] < end && !implied;
    });
  }
  return flops;
}

double RowStatistics(const Step& step, double /*element_bytes*/) {
  return 2 * kStatisticBytes * Elements(step, 0) / std::max(1.0, Elements(step, 1));
}

double ChannelStatistics(const Step& step, double /*element_bytes*/) {
  const double samples = step.op == "BatchNormalization" ? 1 : Size(step, 0, 0);
  return 2 * kStatisticBytes * samples * Size(step, 0, 1);
}

double LogSumExp(const Step& step, double /*element_bytes*/) {
  const bool heads_merged = step.inputs[0]->shape.size() == 3;
  const auto heads = static_cast<double>(heads_merged ? step.Int("q_num_heads", 1) : 1);
  return kStatisticBytes * Beside(step, 0, -1) * std::max(1.0, heads);
}

double Indices(const Step& step, double /*element_bytes*/) { return kIndexBytes * Written(step); }

double Mask(const Step& step, double /*element_bytes*/) { return Drops(step) ? Written(step) : 0; }

double LogProbabilities(const Step& step, double element_bytes) {
  return element_bytes * Elements(step, 0);
}

// Each token's gates and its state.
double Gates(const Step& step, double element_bytes) {
  return element_bytes * Beside(step, 0, -1) * Size(step, 2, 0) *
         (Size(step, 2, 1) + Size(step, 2, 2));
}

using OperatorTable = absl::flat_hash_map<std::string_view, Operator>;

OperatorTable MakeTable() {
  using enum Keeps;
  OperatorTable table;
  const auto add = [&](std::string_view ops, const Operator& traits) {
    for (const std::string_view op : absl::StrSplit(ops, ' ')) table[op] = traits;
  };
  add("Identity Squeeze Unsqueeze BitCast", {.aliasing = Aliasing::kSameLayout});
  add("Transpose Slice Split Expand", {.aliasing = Aliasing::kStrided});
  add("Reshape Flatten", {.aliasing = Aliasing::kReshapes});

  add("MatMul", {.keeps = kOtherFactors, .weight_inputs = 0b10, .flops = MatMulFlops});
  add("Gemm", {.keeps = kOtherFactors, .weight_inputs = 0b110, .flops = GemmFlops});
  add("Einsum", {.keeps = kOtherFactors, .flops = EinsumFlops});
  add("Conv", {.keeps = kInputs, .weight_inputs = 0b110, .flops = ConvFlops});
  add("DeformConv", {.keeps = kInputs, .weight_inputs = 0b1010, .flops = ConvFlops});
  add("ConvTranspose", {.keeps = kInputs, .weight_inputs = 0b110, .flops = ConvTransposeFlops});
  add("MatMulInteger QLinearMatMul", {.frozen_inputs = ~0U, .flops = MatMulFlops});
  add("ConvInteger QLinearConv", {.frozen_inputs = ~0U, .flops = ConvFlops});
  add("Attention", {.keeps = kEverything,
                    .frozen_inputs = 0b1000,
                    .flops = AttentionFlops,
                    .extra_bytes = LogSumExp});
  add("RNN GRU LSTM", {.keeps = kEverything,
                       .weight_inputs = 0b1110,
                       .flops = RecurrentFlops,
                       .extra_bytes = Gates});

  add("LayerNormalization RMSNormalization",
      {.keeps = kInputs, .weight_inputs = 0b110, .extra_bytes = RowStatistics});
  add("BatchNormalization InstanceNormalization GroupNormalization",
      {.keeps = kInputs,
       .weight_inputs = 0b110,
       .frozen_inputs = 0b11000,
       .extra_bytes = ChannelStatistics});
  add("MaxPool GlobalMaxPool", {.keeps = kInputs, .extra_bytes = Indices});
  add("Dropout", {.extra_bytes = Mask});
  add("SoftmaxCrossEntropyLoss",
      {.keeps = kIndices, .frozen_inputs = 0b100, .extra_bytes = LogProbabilities});
  add("NegativeLogLikelihoodLoss", {.keeps = kInputs, .frozen_inputs = 0b100});
  add("RotaryEmbedding", {.keeps = kOtherFactors, .frozen_inputs = 0b110});
  add("Gather", {.keeps = kIndices, .weight_inputs = 0b1});
  add("PRelu", {.keeps = kInputs, .weight_inputs = 0b10});
  add("Mul", {.keeps = kOtherFactors});
  add("Div", {.keeps = kDivisor});
  add("Resize Upsample QuantizeLinear DequantizeLinear CastLike", {.frozen_inputs = ~1U});

  add("Where GatherElements GatherND Scatter ScatterElements ScatterND TensorScatter MaxUnpool "
      "Compress ReverseSequence",
      {.keeps = kIndices});
  add("Relu Sigmoid Tanh Tan Exp Sqrt Reciprocal Softmax LogSoftmax", {.keeps = kOutput});
  add("Abs Acos Acosh Asin Asinh Atan Atanh AveragePool Celu Clip Cos Cosh Elu Erf Gelu GridSample "
      "HardSigmoid HardSwish LeakyRelu Log Max Min Mish Pow ReduceL1 ReduceSumSquare Selu Shrink "
      "Sin Sinh Softplus Softsign Swish ThresholdedRelu",
      {.keeps = kInputs});
  add("CumProd GlobalLpPool LRN LpNormalization LpPool MeanVarianceNormalization ReduceL2 "
      "ReduceLogSum ReduceLogSumExp ReduceMax ReduceMin ReduceProd TopK",
      {.keeps = kEverything});
  add("Add And ArgMax ArgMin Bernoulli BitShift BitwiseAnd BitwiseNot BitwiseOr BitwiseXor "
      "BlackmanWindow Cast Ceil CenterCropPad Col2Im Concat ConstantOfShape CumSum DepthToSpace "
      "DynamicQuantizeLinear Equal EyeLike Floor GlobalAveragePool Greater GreaterOrEqual "
      "HammingWindow HannWindow Hardmax IsInf IsNaN Less LessOrEqual Mean Mod Neg NonZero Not "
      "OneHot Or Pad RandomNormal RandomNormalLike RandomUniform RandomUniformLike Range "
      "ReduceMean ReduceSum Round Sign SpaceToDepth Sub Sum Tile Trilu Xor",
      {});
  // What is left of these once the tracer has expanded them: slicing, joining and branching.
  add("If Loop Scan SplitToSequence ConcatFromSequence", {});
  return table;
}

}  // namespace

const Operator* FindOperator(const Step& step) {
  static const absl::NoDestructor<OperatorTable> kTable(MakeTable());
  const auto found = kTable->find(step.op);
  return step.is_defined && step.domain.empty() && found != kTable->end() ? &found->second
                                                                          : nullptr;
}

bool IsCausal(const Step& step) {
  return step.op == "Attention" && FindOperator(step) != nullptr && step.Int("is_causal", 0) != 0 &&
         KeyLength(step) == Size(step, 0, -2);
}

bool Drops(const Step& step) {
  const Value* ratio = step.input(1);
  const Value* training = step.input(2);
  return training != nullptr && training->scalar() != 0 &&
         (ratio == nullptr || ratio->scalar() != 0);
}

}  // namespace shardplan::onnx_import
