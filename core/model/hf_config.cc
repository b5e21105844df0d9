#include "core/model/hf_config.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <optional>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/base/errors.h"
#include "core/model/hf_config_reader.h"

namespace shardplan {
namespace {

enum class Family {
  kLlama,
  kMistral,
  kMixtral,
  kQwen2,
  kQwen2Moe,
  kQwen3,
  kQwen3Moe,
  kGemma,
  kGemma2,
  kGemma3,
  kGpt2,
};

// With the sizes that `transformers` gives to missing keys. 0: derived from the others.
struct FamilyInfo {
  Family family;
  std::string_view model_type;
  std::string_view causal_lm;
  int64_t layers;
  int64_t hidden_size;
  int64_t ffn_size;
  int64_t heads;
  int64_t kv_heads;
  int64_t head_size;
  int64_t vocab_size;
  int64_t experts = 0;
  int64_t experts_per_token = 0;
  int64_t expert_size = 0;
};

using enum Family;
// clang-format off
constexpr auto kFamilies = std::to_array<FamilyInfo>({
    {kLlama,    "llama",       "LlamaForCausalLM",    32, 4096, 11008, 32,  0,   0,  32000},
    {kMistral,  "mistral",     "MistralForCausalLM",  32, 4096, 14336, 32,  8,   0,  32000},
    {kMixtral,  "mixtral",     "MixtralForCausalLM",  32, 4096, 14336, 32,  8,   0,  32000, 8, 2},
    {kQwen2,    "qwen2",       "Qwen2ForCausalLM",    32, 4096, 22016, 32, 32,   0, 151936},
    {kQwen2Moe, "qwen2_moe",   "Qwen2MoeForCausalLM", 24, 2048,  5632, 16, 16,   0, 151936,
     60, 4, 1408},
    {kQwen3,    "qwen3",       "Qwen3ForCausalLM",    32, 4096, 22016, 32, 32, 128, 151936},
    {kQwen3Moe, "qwen3_moe",   "Qwen3MoeForCausalLM", 24, 2048,  6144, 32,  4,   0, 151936,
     128, 8, 768},
    {kGemma,    "gemma",       "GemmaForCausalLM",    28, 3072, 24576, 16, 16, 256, 256000},
    {kGemma2,   "gemma2",      "Gemma2ForCausalLM",   26, 2304,  9216,  8,  4, 256, 256000},
    {kGemma3,   "gemma3_text", "Gemma3ForCausalLM",   26, 2304,  9216,  8,  4, 256, 262208},
    {kGpt2,     "gpt2",        "GPT2LMHeadModel",     12,  768,     0, 12,  0,   0,  50257},
});
// clang-format on

// For numbers that are only compared, and so cannot overflow.
constexpr int64_t kNoLimit = std::numeric_limits<int32_t>::max();

// These come before the family, because they say more than "unknown model_type".
void RefuseUnmodelledFeatures(HfConfigReader& config) {
  constexpr std::string_view kMultimodal =
      "multimodal models are not modelled: send a graph, or text_config alone for the language "
      "model";
  constexpr std::string_view kQuantized =
      "quantized weights are not modelled: remove the key to plan the unquantized model";
  constexpr std::string_view kNotDecoder = "only causal decoders are modelled: send a graph";
  constexpr std::string_view kUneven = "layers of unlike sizes are not modelled: send a graph";
  constexpr auto kRefusals = std::to_array<std::pair<std::string_view, std::string_view>>({
      {"text_config", kMultimodal},
      {"vision_config", kMultimodal},
      {"audio_config", kMultimodal},
      {"quantization_config", kQuantized},
      {"quantization", kQuantized},
      {"compression_config", kQuantized},
      {"is_encoder_decoder", kNotDecoder},
      {"add_cross_attention", kNotDecoder},
      {"use_bidirectional_attention", kNotDecoder},
      {"pruned_heads", kUneven},
      {"per_layer_config", kUneven},
  });
  for (const auto& [key, cause] : kRefusals) {
    if (config.IsSet(key)) config.Refuse(key, cause);
  }
  if (!config.Flag("is_causal").value_or(true)) config.Refuse("is_causal", kNotDecoder);
}

// Null only with an error in `config`.
const FamilyInfo* FindFamily(HfConfigReader& config) {
  const auto* info =
      std::ranges::find(kFamilies, config.Text("model_type").value_or(""), &FamilyInfo::model_type);
  if (info == kFamilies.end()) {
    const auto append_type = [](std::string* out, const FamilyInfo& each) {
      out->append(each.model_type);
    };
    config.Refuse("model_type",
                  absl::StrCat("the known types are ", absl::StrJoin(kFamilies, ", ", append_type),
                               ". For another, send a graph or, if its design is Llama's, its "
                               "dimensions in place of the config"));
    return nullptr;
  }
  for (const std::string_view architecture : config.Texts("architectures")) {
    if (!absl::EqualsIgnoreCase(architecture, info->causal_lm)) {
      config.Refuse("architectures", absl::StrCat("only ", info->causal_lm, " is modelled"));
    }
  }
  return info;
}

class ShapeFiller {
 public:
  ShapeFiller(const v1::Transformer& request, const FamilyInfo& info, HfConfigReader& config,
              TransformerShape& shape, std::vector<std::string>& assumptions)
      : request_(request),
        info_(info),
        family_(info.family),
        config_(config),
        shape_(shape),
        assumptions_(assumptions) {}

  void Fill() {
    ReadDesign();
    ReadSizes();
    ReadExperts();
    ReadWindows();
    ReadActivation();
    ReadTying();
    ReadDtype();
    if (config_.IsSet("auto_map")) {
      assumptions_.push_back(absl::StrCat(config_.Path("auto_map"),
                                          " names custom code, which is taken to match ",
                                          info_.causal_lm, "."));
    }
  }

 private:
  bool IsGemma() const { return family_ == kGemma || family_ == kGemma2 || family_ == kGemma3; }

  void AssumeDefault(std::string_view key, const absl::AlphaNum& value) {
    assumptions_.push_back(absl::StrCat(config_.Path(key), " is taken as ", value, ", ",
                                        info_.model_type, "'s default."));
  }

  // Leaves a size that the request states.
  void FillSize(int64_t& size, std::string_view key, int64_t fallback, int64_t limit,
                int64_t least = 1) {
    if (size != 0) return;
    const std::optional<int64_t> value = config_.Integer(key, least, limit);
    size = value.value_or(fallback);
    if (!value && fallback != 0) AssumeDefault(key, fallback);
  }

  // For a probability or a cap, which null or 0 turns off.
  bool IsOn(std::string_view key, bool by_default) {
    const std::optional<double> value = config_.NonNegative(key);
    return value ? *value > 0 : by_default && !config_.IsNull(key);
  }

  void ReadDesign() {
    if (family_ == kGpt2) {
      ReadGpt2Design();
      return;
    }
    if (family_ == kQwen2 || family_ == kQwen2Moe) {
      shape_.qkv_bias = family_ == kQwen2 || config_.Flag("qkv_bias").value_or(true);
    } else if (family_ != kMistral && family_ != kMixtral) {
      shape_.qkv_bias = config_.Flag("attention_bias").value_or(false);
      shape_.attention_output_bias = shape_.qkv_bias;
    }
    shape_.mlp_bias = family_ == kLlama && config_.Flag("mlp_bias").value_or(false);
    shape_.qk_norms = family_ == kQwen3 || family_ == kQwen3Moe || family_ == kGemma3;
    shape_.attention_dropout = IsOn("attention_dropout", false);
    shape_.router_noise = family_ == kMixtral && IsOn("router_jitter_noise", false);
    if (IsGemma()) {
      shape_.norm = NormKind::kGemmaRms;
      shape_.scaled_embeddings = true;
    }
    if (family_ == kGemma2 || family_ == kGemma3) {
      shape_.output_norms = true;
      shape_.capped_logits = IsOn("final_logit_softcapping", family_ == kGemma2);
      shape_.capped_scores = family_ == kGemma2 && IsOn("attn_logit_softcapping", true);
    }
  }

  void ReadGpt2Design() {
    shape_.norm = NormKind::kLayer;
    shape_.qkv_bias = true;
    shape_.attention_output_bias = true;
    shape_.mlp_bias = true;
    shape_.fp32_softmax = false;
    if (!request_.has_gated_mlp()) shape_.gated_mlp = false;
    shape_.embedding_dropout = IsOn("embd_pdrop", true);
    shape_.residual_dropout = IsOn("resid_pdrop", true);
    shape_.attention_dropout = IsOn("attn_pdrop", true);
    if (!shape_.flash_attention && config_.IsSet("reorder_and_upcast_attn")) {
      config_.Refuse("reorder_and_upcast_attn", "it is not modelled without flash attention");
    }
    FillSize(shape_.learned_positions, Key("max_position_embeddings", "n_positions"), 1024,
             kMaxSequenceLength);
  }

  // GPT-2 has its own names for sizes, but the common name wins where a config has both.
  std::string_view Key(std::string_view common, std::string_view gpt2) const {
    return family_ == kGpt2 && !config_.IsSet(common) ? gpt2 : common;
  }

  void ReadSizes() {
    FillSize(shape_.layers, Key("num_hidden_layers", "n_layer"), info_.layers,
             kMaxTransformerLayers);
    FillSize(shape_.hidden_size, Key("hidden_size", "n_embd"), info_.hidden_size, kMaxHiddenSize);
    FillSize(shape_.heads, Key("num_attention_heads", "n_head"), info_.heads, kMaxHeads);
    FillSize(shape_.vocab_size, "vocab_size", info_.vocab_size, kMaxVocabSize);
    shape_.layer_kinds.resize(shape_.layers);
    if (family_ == kGpt2) return;
    // Null, unlike a missing key, means one for each query head in every family.
    if (!config_.IsNull("num_key_value_heads")) {
      FillSize(shape_.kv_heads, "num_key_value_heads", info_.kv_heads, kMaxHeads);
    }
    FillSize(shape_.head_size, "head_dim", info_.head_size, kMaxHeadSize);
  }

  void ReadExperts() {
    if (info_.experts > 0) {
      // Versions of `transformers` differ in which name they write.
      const std::string_view key =
          config_.IsSet("num_local_experts") ? "num_local_experts" : "num_experts";
      FillSize(shape_.experts, key, info_.experts, kMaxExperts, family_ == kMixtral ? 1 : 0);
      if (shape_.experts > 0) {
        FillSize(shape_.experts_per_token, "num_experts_per_tok", info_.experts_per_token,
                 kMaxExperts);
      }
    }
    if (shape_.experts > 0 && info_.expert_size > 0) {
      ReadQwenExperts();
      return;
    }
    if (family_ == kGpt2) {
      FillSize(shape_.ffn_size, "n_inner", 4 * shape_.hidden_size, kMaxFfnSize);
    } else {
      FillSize(shape_.ffn_size, "intermediate_size", info_.ffn_size, kMaxFfnSize);
    }
    shape_.dense_ffn_size = shape_.ffn_size;
    for (LayerKind& kind : shape_.layer_kinds) kind.routed = shape_.experts > 0;
  }

  void ReadQwenExperts() {
    FillSize(shape_.ffn_size, "moe_intermediate_size", info_.expert_size, kMaxFfnSize);
    FillSize(shape_.dense_ffn_size, "intermediate_size", info_.ffn_size, kMaxFfnSize);
    if (family_ == kQwen2Moe) {
      FillSize(shape_.shared_expert_size, "shared_expert_intermediate_size", 5632, kMaxFfnSize);
    }
    const int64_t step = config_.Integer("decoder_sparse_step", 1, kNoLimit).value_or(1);
    for (int64_t layer = step - 1; layer < shape_.layers; layer += step) {
      shape_.layer_kinds[layer].routed = true;
    }
    for (const int64_t layer : config_.Integers("mlp_only_layers", 0, kNoLimit)) {
      if (layer < shape_.layers) shape_.layer_kinds[layer].routed = false;
    }
  }

  // In tokens; 0 if no layer has one.
  int64_t SlidingWindow() {
    if (family_ == kLlama || family_ == kGemma || family_ == kGpt2) return 0;
    const bool opt_in = info_.model_type.starts_with("qwen");
    if (opt_in && !config_.Flag("use_sliding_window").value_or(false)) return 0;
    const bool by_default = family_ != kMixtral && !config_.IsNull("sliding_window");
    return config_.Integer("sliding_window", 0, kNoLimit).value_or(by_default ? 4096 : 0);
  }

  bool SlidesByDefault(int64_t layer) {
    const auto bound = [&] {
      return config_.Integer("max_window_layers", 0, kNoLimit).value_or(28);
    };
    switch (family_) {
      case kQwen2:
      case kQwen3:
        return layer >= bound();
      case kQwen2Moe:
        return layer % 2 == 0 && layer < bound();
      case kGemma2:
        return layer % 2 == 0;
      case kGemma3:
        return (layer + 1) % config_.Integer("sliding_window_pattern", 1, kNoLimit).value_or(6) !=
               0;
      default:
        return true;
    }
  }

  void ReadWindows() {
    const std::vector<std::string_view> types = config_.Texts("layer_types");
    for (const std::string_view type : types) {
      if (type == "full_attention" || type == "sliding_attention") continue;
      config_.Refuse("layer_types", absl::StrCat(Quoted(type), " layers are not modelled"));
      return;
    }
    const int64_t window = SlidingWindow();
    if (window == 0 || shape_.sequence_length < window) return;
    for (int64_t layer = 0; layer < shape_.layers; ++layer) {
      // The list repeats if the request asks for more layers than the config has.
      shape_.layer_kinds[layer].windowed =
          types.empty() ? SlidesByDefault(layer) : types[layer % types.size()] != "full_attention";
    }
    const auto windowed = std::ranges::count(shape_.layer_kinds, true, &LayerKind::windowed);
    if (windowed > 0 && shape_.flash_attention) {
      assumptions_.push_back(absl::StrCat(
          config_.Path("sliding_window"), " is ", window, ", so ", windowed,
          " layers run masked attention over the whole sequence, as PyTorch's kernel does."));
    }
  }

  void ReadActivation() {
    std::string_view key = "hidden_act";
    if (family_ == kGemma2 || family_ == kGemma3) key = "hidden_activation";
    std::string_view name = IsGemma() ? "gelu_pytorch_tanh" : "silu";
    if (family_ == kGpt2) {
      key = "activation_function";
      name = "gelu_new";
    }
    name = config_.Text(key).value_or(name);
    if (name == "silu" || name == "swish") {
      shape_.activation = ActivationKind::kSilu;
    } else if (name == "gelu" || name == "gelu_pytorch_tanh") {
      shape_.activation = ActivationKind::kGelu;
    } else if (name == "gelu_new") {
      shape_.activation = ActivationKind::kUnfusedGelu;
    } else if (name == "relu") {
      shape_.activation = ActivationKind::kRelu;
    } else {
      config_.Refuse(key,
                     "only silu, swish, gelu, gelu_pytorch_tanh, gelu_new and relu are modelled");
    }
  }

  void ReadTying() {
    if (request_.has_tied_embeddings()) return;
    const std::optional<bool> tied = config_.Flag("tie_word_embeddings");
    shape_.tied_embeddings = tied.value_or(IsGemma() || family_ == kGpt2);
    if (!tied) AssumeDefault("tie_word_embeddings", shape_.tied_embeddings ? "true" : "false");
  }

  void ReadDtype() {
    if (!shape_.dtype.empty()) return;
    const std::string_view key = config_.IsSet("dtype") ? "dtype" : "torch_dtype";
    const std::string_view name = config_.Text(key).value_or("auto");
    if (name == "bfloat16") {
      shape_.dtype = "bf16";
    } else if (name == "float16") {
      shape_.dtype = "f16";
    } else if (name == "float32") {
      shape_.dtype = "bf16";
      assumptions_.push_back(absl::StrCat(
          config_.Path(key),
          " is float32, which is taken as the checkpoint's format: the plan is for bf16. Set the "
          "transformer's dtype to \"f32\" for a job that runs in full precision."));
    } else if (name != "auto") {
      config_.Refuse(key, "only bfloat16, float16 and float32 are modelled");
    }
  }

  const v1::Transformer& request_;
  const FamilyInfo& info_;
  Family family_;
  HfConfigReader& config_;
  TransformerShape& shape_;
  std::vector<std::string>& assumptions_;
};

}  // namespace

absl::Status ApplyHfConfig(const v1::Transformer& transformer, std::string_view field,
                           TransformerShape& shape, std::vector<std::string>& assumptions) {
  HfConfigReader config(transformer.hf_config(), absl::StrCat(field, ".hf_config"));
  RefuseUnmodelledFeatures(config);
  const FamilyInfo* info = FindFamily(config);
  ABSL_RETURN_IF_ERROR(config.status());
  ShapeFiller(transformer, *info, config, shape, assumptions).Fill();
  ABSL_RETURN_IF_ERROR(config.status());
  if (shape.learned_positions > 0 && shape.sequence_length > shape.learned_positions) {
    return InvalidField(
        absl::StrCat(field, ".sequence_length"),
        absl::StrCat("is ", shape.sequence_length, ", but the model has learned only ",
                     shape.learned_positions, " positions (n_positions)"));
  }
  return absl::OkStatus();
}

}  // namespace shardplan
