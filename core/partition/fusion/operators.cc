#include "core/partition/fusion/operators.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace shardplan::fusion {
namespace {

constexpr std::string_view kAtenPrefix = "aten.";

constexpr std::string_view kAten =
    // Elementwise.
    "__and__ __or__ __xor__ abs acos acosh add addcdiv addcmul asin asinh atan atan2 atanh "
    "bitwise_and bitwise_not bitwise_or bitwise_xor ceil celu clamp clamp_max clamp_min clip cos "
    "cosh div dropout elu eq erf erfc exp exp2 expm1 floor floor_divide fmod ge gelu gt "
    "hardsigmoid hardswish hardtanh isfinite isinf isnan le leaky_relu lerp log log10 log1p log2 "
    "logical_and logical_not logical_or logical_xor lt masked_fill maximum minimum mish mul "
    "nan_to_num native_dropout ne neg pow prelu reciprocal relu relu6 remainder round rsqrt rsub "
    "selu sigmoid sign silu sin sinh softplus sqrt square sub tan tanh threshold tril triu "
    "true_divide trunc where "
    // Casts, copies and fills.
    "_to_copy arange cat clone constant_pad_nd contiguous copy empty_like fill full full_like ones "
    "ones_like pad repeat scalar_tensor stack to type_as zero zeros zeros_like "
    // Views.
    "_unsafe_view alias chunk detach expand expand_as flatten narrow permute reshape select slice "
    "split split_with_sizes squeeze t transpose unbind unflatten unsqueeze view view_as "
    // Reductions, and what is made of them and elementwise operators.
    "_log_softmax _softmax all amax amin any argmax argmin batch_norm cumsum group_norm layer_norm "
    "log_softmax logsumexp max mean min native_batch_norm native_group_norm native_layer_norm prod "
    "rms_norm softmax std sum var var_mean";

constexpr std::string_view kOnnx =
    // Elementwise.
    "Abs Acos Acosh Add And Asin Asinh Atan Atanh BitShift BitwiseAnd BitwiseNot BitwiseOr "
    "BitwiseXor Ceil Celu Clip Cos Cosh DequantizeLinear Div Dropout Elu Equal Erf Exp Floor Gelu "
    "Greater GreaterOrEqual HardSigmoid HardSwish IsInf IsNaN LeakyRelu Less LessOrEqual Log Max "
    "Mean Min Mish Mod Mul Neg Not Or PRelu Pow QuantizeLinear Reciprocal Relu Round Selu Sigmoid "
    "Sign Sin Sinh Softplus Softsign Sqrt Sub Sum Tan Tanh ThresholdedRelu Trilu Where Xor "
    // Casts, copies and fills.
    "Cast CastLike Concat ConstantOfShape Identity OneHot Pad Range Tile "
    // Views.
    "Expand Flatten Reshape Slice Split Squeeze Transpose Unsqueeze "
    // Reductions, and what is made of them and elementwise operators.
    "ArgMax ArgMin BatchNormalization CumSum GroupNormalization InstanceNormalization "
    "LayerNormalization LogSoftmax RMSNormalization ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp "
    "ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare Softmax";

std::string Canonical(std::string_view op) {
  const std::string dotted = absl::StrReplaceAll(op, {{"::", "."}});
  return std::string(absl::StripPrefix(absl::StripPrefix(dotted, "torch.ops."), "onnx."));
}

bool IsNamedIn(const absl::flat_hash_set<std::string>& names, std::string_view op) {
  if (names.contains(op)) return true;
  if (!op.starts_with(kAtenPrefix)) return false;
  const std::string_view stem = op.substr(0, op.find('.', kAtenPrefix.size()));
  return names.contains(stem) || names.contains(absl::StripSuffix(stem, "_"));
}

}  // namespace

FusableOperators::FusableOperators(const v1::Fusion& goal) {
  if (goal.fusable_ops().empty()) {
    for (const std::string_view op : absl::StrSplit(kAten, ' ')) {
      listed_.insert(absl::StrCat(kAtenPrefix, op));
    }
    for (const std::string_view op : absl::StrSplit(kOnnx, ' ')) listed_.emplace(op);
  }
  for (const std::string& op : goal.fusable_ops()) listed_.insert(Canonical(op));
  for (const std::string& op : goal.extra_ops()) listed_.insert(Canonical(op));
  for (const std::string& op : goal.excluded_ops()) excluded_.insert(Canonical(op));
}

bool FusableOperators::Contains(std::string_view op) const {
  const std::string name = Canonical(op);
  return IsNamedIn(listed_, name) && !IsNamedIn(excluded_, name);
}

}  // namespace shardplan::fusion
