#include "core/partition/fusion/operators.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "core/base/errors.h"

namespace shardplan::fusion {
namespace {

using KeySet = absl::flat_hash_set<std::string>;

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

constexpr int kMaxListed = 10'000;

struct Name {
  std::string stem;
  std::string overload;  // With its dot. Empty if the name gives none.
};

Name Parse(std::string_view text) {
  const std::string dotted = absl::StrReplaceAll(absl::StripAsciiWhitespace(text), {{"::", "."}});
  const std::string_view name = absl::StripPrefix(absl::StripPrefix(dotted, "torch.ops."), "onnx.");
  const size_t dot =
      name.starts_with(kAtenPrefix) ? name.find('.', kAtenPrefix.size()) : std::string_view::npos;
  const std::string_view stem = name.substr(0, dot);
  return {.stem = std::string(stem), .overload = std::string(name.substr(stem.size()))};
}

// A listed name matches an operator if they share a key. The key that ends in a dot lets a name
// with an overload meet an operator without one.
std::vector<std::string> KeysOfListed(std::string_view text) {
  const Name name = Parse(text);
  if (name.overload.empty()) return {name.stem};
  return {name.stem + name.overload, name.stem + "."};
}

std::vector<std::string> KeysOfOperator(std::string_view op) {
  const Name name = Parse(op);
  if (!name.stem.starts_with(kAtenPrefix)) return {name.stem};
  const std::string overload = name.overload.empty() ? "." : name.overload;
  const std::string out_of_place(absl::StripSuffix(name.stem, "_"));
  return {name.stem, name.stem + overload, out_of_place, out_of_place + overload};
}

void AddAll(const std::vector<std::string>& keys, KeySet& set) {
  set.insert(keys.begin(), keys.end());
}

bool HasAny(const KeySet& set, const std::vector<std::string>& keys) {
  return std::ranges::any_of(keys, [&](const std::string& key) { return set.contains(key); });
}

auto ListsOf(const v1::Fusion& goal) {
  return std::array{std::pair("fusion.fusable_ops", &goal.fusable_ops()),
                    std::pair("fusion.extra_ops", &goal.extra_ops()),
                    std::pair("fusion.excluded_ops", &goal.excluded_ops())};
}

// One list may serve many models, so a name that meets nothing is no error.
void NoteUnmatchedNames(const v1::Fusion& goal, const KeySet& matched,
                        std::vector<std::string>& assumptions) {
  for (const auto& [field, names] : ListsOf(goal)) {
    std::vector<std::string_view> unmatched;
    for (const std::string& name : *names) {
      if (!HasAny(matched, KeysOfListed(name))) unmatched.push_back(name);
    }
    if (unmatched.empty()) continue;
    assumptions.push_back(absl::StrCat(
        "In ", field, ", no node matches ", Quoted(unmatched[0]),
        unmatched.size() > 1 ? absl::StrCat(" or ", unmatched.size() - 1, " more.") : "."));
  }
}

}  // namespace

FusableOperators::FusableOperators(const v1::Fusion& goal) {
  if (goal.fusable_ops().empty()) {
    for (const std::string_view op : absl::StrSplit(kAten, ' ')) {
      listed_.insert(absl::StrCat(kAtenPrefix, op));
    }
    for (const std::string_view op : absl::StrSplit(kOnnx, ' ')) listed_.emplace(op);
  }
  for (const std::string& op : goal.fusable_ops()) AddAll(KeysOfListed(op), listed_);
  for (const std::string& op : goal.extra_ops()) AddAll(KeysOfListed(op), listed_);
  for (const std::string& op : goal.excluded_ops()) AddAll(KeysOfListed(op), excluded_);
}

bool FusableOperators::Contains(std::string_view op) const {
  const std::vector<std::string> keys = KeysOfOperator(op);
  return HasAny(listed_, keys) && !HasAny(excluded_, keys);
}

absl::StatusOr<Table<NodeId, bool>> FindFusableNodes(const Graph& graph, const v1::Fusion& goal,
                                                     std::vector<std::string>& assumptions,
                                                     const Cancellation& cancellation) {
  KeySet all_listed;
  for (const auto& [field, names] : ListsOf(goal)) {
    if (names->size() > kMaxListed) {
      return LimitExceeded(field, absl::StrCat("has over ", kMaxListed, " names"));
    }
    for (const std::string& name : *names) AddAll(KeysOfListed(name), all_listed);
  }
  const FusableOperators operators(goal);
  absl::flat_hash_map<std::string_view, bool> known;
  KeySet matched;
  Table<NodeId, bool> fusable(graph.nodes.size());
  bool any = false;
  for (const NodeId node : graph.nodes.ids()) {
    if (cancellation.cancelled()) return absl::CancelledError();
    const auto [entry, added] = known.try_emplace(graph.nodes[node].source->op());
    if (added) {
      any |= entry->second = operators.Contains(entry->first);
      for (const std::string& key : KeysOfOperator(entry->first)) {
        if (all_listed.contains(key)) matched.insert(key);
      }
    }
    fusable[node] = entry->second;
  }
  NoteUnmatchedNames(goal, matched, assumptions);
  if (!any) {
    assumptions.push_back(absl::StrCat("No node is fusable; an op here looks like ",
                                       Quoted(graph.nodes[NodeId(0)].source->op()), "."));
  }
  return fusable;
}

}  // namespace shardplan::fusion
