// Parameter counts are those of the models that transformers 5.17 builds from the same configs.
#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include "core/model/transformer.h"
#include "tests/model/transformer_testing.h"

namespace shardplan {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;

TransformerShape ShapeOf(std::string_view config) {
  return ResolveJson(WithConfig(config)).value();
}
int64_t CountOf(std::string_view config) { return ParameterCount(ShapeOf(config)); }

// A letter for each layer: "x" where `property` holds.
std::string Pattern(const TransformerShape& shape, bool LayerKind::* property) {
  std::string pattern;
  for (const LayerKind kind : shape.layer_kinds) pattern += kind.*property ? 'x' : '.';
  return pattern;
}

void ExpectKeyRefused(std::string_view config, std::string_view key, std::string_view words) {
  ExpectRefusal(ResolveJson(WithConfig(config)).status(), kInvalid,
                absl::StrCat("transformer.hf_config.", key), words);
}

TEST(HfConfigTest, MissingKeysTakeTheFamilysDefaults) {
  EXPECT_EQ(CountOf(R"("model_type": "llama")"), 6'738'415'616);
  EXPECT_EQ(CountOf(R"("model_type": "mistral")"), 7'241'732'096);
  EXPECT_EQ(CountOf(R"("model_type": "mixtral")"), 46'702'792'704);
  EXPECT_EQ(CountOf(R"("model_type": "qwen2")"), 12'049'846'272);
  EXPECT_EQ(CountOf(R"("model_type": "qwen2_moe")"), 14'315'784'192);
  EXPECT_EQ(CountOf(R"("model_type": "qwen3")"), 12'049'461'248);
  EXPECT_EQ(CountOf(R"("model_type": "qwen3_moe")"), 15'350'731'776);
  EXPECT_EQ(CountOf(R"("model_type": "gemma")"), 8'537'680'896);
  EXPECT_EQ(CountOf(R"("model_type": "gemma2")"), 2'614'341'888);
  EXPECT_EQ(CountOf(R"("model_type": "gemma3_text")"), 2'628'658'432);
  EXPECT_EQ(CountOf(R"("model_type": "gpt2")"), 124'439'808);
}

TEST(HfConfigTest, CountsQwen25With7B) {
  EXPECT_EQ(CountOf(R"("model_type": "qwen2", "architectures": ["Qwen2ForCausalLM"],
      "num_hidden_layers": 28, "hidden_size": 3584, "intermediate_size": 18944,
      "num_attention_heads": 28, "num_key_value_heads": 4, "vocab_size": 152064)"),
            7'615'616'512);
}

TEST(HfConfigTest, CountsQwen3With30BUnderEitherNameForExperts) {
  for (const std::string_view key : {"num_experts", "num_local_experts"}) {
    const auto count = [&](int experts) {
      return CountOf(
          absl::StrCat(R"("model_type": "qwen3_moe", "num_hidden_layers": 48, "head_dim": 128, ")",
                       key, "\": ", experts));
    };
    EXPECT_EQ(count(128), 30'532'122'624);
    EXPECT_EQ(count(128) - count(127), 48 * 2048 * (3 * 768 + 1));
  }
}

TEST(HfConfigTest, CountsGemma2With9BAndGemma3With1B) {
  EXPECT_EQ(CountOf(R"("model_type": "gemma2", "num_hidden_layers": 42, "hidden_size": 3584,
      "intermediate_size": 14336, "num_attention_heads": 16, "num_key_value_heads": 8)"),
            9'241'705'984);
  EXPECT_EQ(CountOf(R"("model_type": "gemma3_text", "hidden_size": 1152, "intermediate_size": 6912,
      "num_attention_heads": 4, "num_key_value_heads": 1, "vocab_size": 262144)"),
            999'885'952);
}

TEST(HfConfigTest, ReadsNulls) {
  const TransformerShape shape = ShapeOf(R"("model_type": "mistral", "head_dim": null,
      "num_key_value_heads": null, "quantization_config": null, "architectures": null,
      "torch_dtype": null, "pruned_heads": {}, "is_encoder_decoder": false)");
  EXPECT_EQ(shape.head_size, 128);
  EXPECT_EQ(shape.kv_heads, 32);
  EXPECT_EQ(shape.dtype, "bf16");
  EXPECT_TRUE(ShapeOf(R"("model_type": "gemma2")").capped_logits);
  EXPECT_FALSE(ShapeOf(R"("model_type": "gemma2", "final_logit_softcapping": null)").capped_logits);
}

TEST(HfConfigTest, FieldsOverrideTheConfigAndWhatItDerives) {
  const TransformerShape shape =
      ResolveJson(WithConfig(R"("model_type": "gpt2", "n_layer": 12, "n_inner": null)",
                             R"("sequence_length": 8, "layers": 3, "hidden_size": 120,
                                "tied_embeddings": false)"))
          .value();
  EXPECT_EQ(shape.layer_kinds.size(), 3);
  EXPECT_EQ(shape.dense_ffn_size, 480);
  EXPECT_EQ(shape.head_size, 10);
  EXPECT_FALSE(shape.tied_embeddings);
}

TEST(HfConfigTest, Float32DescribesOnlyTheCheckpoint) {
  constexpr std::string_view kConfig = R"("model_type": "gemma2", "torch_dtype": "float32")";
  std::vector<std::string> assumptions;
  EXPECT_EQ(ResolveJson(WithConfig(kConfig), assumptions).value().dtype, "bf16");
  EXPECT_THAT(assumptions, Contains(HasSubstr("torch_dtype is float32")));
  EXPECT_THAT(assumptions, Contains(HasSubstr("tie_word_embeddings is taken as true")));
  EXPECT_EQ(
      ResolveJson(WithConfig(kConfig, R"("sequence_length": 8, "dtype": "f32")")).value().dtype,
      "f32");
  EXPECT_EQ(ShapeOf(R"("model_type": "llama", "dtype": "float16")").dtype, "f16");
}

TEST(HfConfigTest, FindsTheDenseLayersAmongRoutedOnes) {
  const TransformerShape shape = ShapeOf(R"("model_type": "qwen3_moe", "num_hidden_layers": 6,
      "decoder_sparse_step": 2, "mlp_only_layers": [3, 99])");
  EXPECT_EQ(Pattern(shape, &LayerKind::routed), ".x...x");
}

TEST(HfConfigTest, FindsTheLayersWhoseWindowEndsInsideTheSequence) {
  const auto windows = [](std::string_view config) {
    return Pattern(ShapeOf(absl::StrCat(R"("num_hidden_layers": 6, )", config)),
                   &LayerKind::windowed);
  };
  EXPECT_EQ(windows(R"("model_type": "mistral", "sliding_window": 32)"), "xxxxxx");
  EXPECT_EQ(windows(R"("model_type": "mistral", "sliding_window": 65)"), "......");
  EXPECT_EQ(windows(R"("model_type": "gemma2", "sliding_window": 32)"), "x.x.x.");
  EXPECT_EQ(windows(R"("model_type": "gemma3_text", "sliding_window": 32)"), "xxxxx.");
  EXPECT_EQ(windows(R"("model_type": "qwen2", "sliding_window": 32, "max_window_layers": 4)"),
            "......");
  EXPECT_EQ(windows(R"("model_type": "gemma2", "sliding_window": 32,
                       "layer_types": ["full_attention", "sliding_attention"])"),
            ".x.x.x");
}

TEST(HfConfigTest, RefusesWhatItCannotModelByKeyAndValue) {
  ExpectKeyRefused("", "model_type", "missing");
  ExpectKeyRefused(R"("model_type": "bert")", "model_type", "\"bert\"");
  ExpectKeyRefused(R"("model_type": "t5", "is_encoder_decoder": true)", "is_encoder_decoder",
                   "true");
  ExpectKeyRefused(R"("model_type": "gemma3", "text_config": {"model_type": "gemma3_text"})",
                   "text_config", "gemma3_text");
  ExpectKeyRefused(R"("model_type": "llama", "quantization_config": {"quant_method": "awq"})",
                   "quantization_config", "awq");
  ExpectKeyRefused(R"("model_type": "gpt2", "add_cross_attention": true)", "add_cross_attention",
                   "true");
  ExpectKeyRefused(R"("model_type": "llama", "architectures": ["LlamaForSequenceClassification"])",
                   "architectures", "LlamaForSequenceClassification");
  ExpectKeyRefused(R"("model_type": "gemma3_text", "use_bidirectional_attention": true)",
                   "use_bidirectional_attention", "true");
  ExpectKeyRefused(R"("model_type": "qwen3", "layer_types": ["linear_attention"])", "layer_types",
                   "linear_attention");
  ExpectKeyRefused(R"("model_type": "llama", "hidden_act": "xielu")", "hidden_act", "xielu");
  ExpectKeyRefused(R"("model_type": "llama", "dtype": "int8")", "dtype", "int8");
}

TEST(HfConfigTest, RefusesASequencePastTheLearnedPositions) {
  constexpr std::string_view kGpt2 = R"("model_type": "gpt2")";
  EXPECT_TRUE(ResolveJson(WithConfig(kGpt2, R"("sequence_length": 1024)")).ok());
  ExpectRefusal(ResolveJson(WithConfig(kGpt2, R"("sequence_length": 1025)")).status(), kInvalid,
                "transformer.sequence_length", "n_positions");
}

TEST(HfConfigTest, RefusesMalformedValues) {
  ExpectKeyRefused(R"("model_type": 7)", "model_type", "string");
  ExpectKeyRefused(R"("model_type": "llama", "hidden_size": "4096")", "hidden_size", "\"4096\"");
  ExpectKeyRefused(R"("model_type": "llama", "vocab_size": 1.5)", "vocab_size", "1.5");
  ExpectKeyRefused(R"("model_type": "llama", "num_attention_heads": 0)", "num_attention_heads",
                   "0");
  ExpectKeyRefused(R"("model_type": "llama", "num_key_value_heads": 5)", "num_key_value_heads",
                   "5");
  ExpectKeyRefused(R"("model_type": "llama", "mlp_bias": "no")", "mlp_bias", "true or false");
  ExpectKeyRefused(R"("model_type": "gpt2", "attn_pdrop": -1)", "attn_pdrop", "-1");
  ExpectKeyRefused(R"("model_type": "mixtral", "num_experts_per_tok": 9)", "num_experts_per_tok",
                   "8 experts");
  ExpectKeyRefused(R"("model_type": "qwen3_moe", "decoder_sparse_step": 0)", "decoder_sparse_step",
                   "from 1");
  ExpectKeyRefused(R"("model_type": "qwen3_moe", "mlp_only_layers": [-1])", "mlp_only_layers",
                   "-1");
  ExpectRefusal(
      ResolveJson(WithConfig(R"("model_type": "llama", "num_hidden_layers": 1e300)")).status(),
      absl::StatusCode::kResourceExhausted, "transformer.hf_config.num_hidden_layers", "1024");
}

TEST(HfConfigTest, RefusesNan) {
  v1::Transformer transformer;
  transformer.set_sequence_length(8);
  auto& config = *transformer.mutable_hf_config()->mutable_fields();
  config["model_type"].set_string_value("llama");
  config["hidden_size"].set_number_value(std::numeric_limits<double>::quiet_NaN());
  std::vector<std::string> assumptions;
  ExpectRefusal(ResolveTransformer(transformer, "job.transformer", assumptions).status(), kInvalid,
                "job.transformer.hf_config.hidden_size", "nan");
}

}  // namespace
}  // namespace shardplan
