#include <algorithm>
#include <cstdint>
#include <limits>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "core/model/dtype.h"
#include "core/model/transformer.h"
#include "tests/model/transformer_testing.h"

namespace shardplan {
namespace {

struct Totals {
  int64_t parameters = 0;
  int64_t saved_bytes = 0;
  int64_t elementwise_bytes = 0;
  double flops = 0;
};

Totals TotalsOf(const v1::Graph& graph) {
  Totals totals;
  std::map<std::string, int64_t> bytes;
  std::set<std::string> counted;
  for (const v1::Tensor& tensor : graph.tensors()) {
    int64_t elements = 1;
    for (const int64_t size : tensor.shape()) elements *= size;
    bytes[tensor.name()] = elements * ParseDtype(tensor.dtype()).value().bits / 8;
    if (tensor.kind() != v1::Tensor::PARAMETER) continue;
    totals.parameters += elements;
    counted.insert(tensor.name());
  }
  for (const v1::Node& node : graph.nodes()) {
    totals.flops += node.flops();
    totals.saved_bytes += node.saved_extra_bytes();
    for (const std::string& name : node.saved()) {
      if (counted.insert(name).second) totals.saved_bytes += bytes.at(name);
    }
    if (node.flops() > 0) continue;
    for (const std::string& name : node.inputs()) totals.elementwise_bytes += bytes.at(name);
    for (const std::string& name : node.outputs()) totals.elementwise_bytes += bytes.at(name);
  }
  return totals;
}

double Ratio(int64_t ours, int64_t theirs) {
  return static_cast<double>(ours) / static_cast<double>(theirs);
}

v1::Graph Expand(std::string_view members, int batch, bool training = true) {
  return ExpandTransformer(ResolveJson(members).value(), batch, training).value();
}

// `exported` is from the `torch.export` graph of the Hugging Face model.
void ExpectLikeExport(std::string_view config, int batch, int length, const Totals& exported) {
  const Totals ours =
      TotalsOf(Expand(WithConfig(config, absl::StrCat(R"("sequence_length": )", length)), batch));
  EXPECT_EQ(ours.parameters, exported.parameters);
  EXPECT_NEAR(Ratio(ours.saved_bytes, exported.saved_bytes), 1, 1e-3);
  EXPECT_NEAR(Ratio(ours.elementwise_bytes, exported.elementwise_bytes), 1, 0.2);
  EXPECT_NEAR(ours.flops / exported.flops, 1, 1e-6);
}

TEST(TransformerGraphTest, MatchesTheExportOfLlama3With8B) {
  ExpectLikeExport(R"("model_type": "llama", "intermediate_size": 14336, "num_key_value_heads": 8,
                      "vocab_size": 128256)",
                   1, 4096, {8'030'261'248, 28'562'211'340, 84'419'665'932, 70'274'255'421'440});
}

TEST(TransformerGraphTest, MatchesTheExportOfLlama3With405B) {
  ExpectLikeExport(R"("model_type": "llama", "num_hidden_layers": 126, "hidden_size": 16384,
      "intermediate_size": 53248, "num_attention_heads": 128, "num_key_value_heads": 8,
      "vocab_size": 128256)",
                   1, 4096,
                   {405'853'388'800, 393'985'640'428, 1'177'370'378'252, 3'446'041'240'666'112});
}

TEST(TransformerGraphTest, MatchesTheExportOfMixtral) {
  ExpectLikeExport(R"("model_type": "mixtral")", 1, 4096,
                   {46'702'792'704, 46'327'973'388, 165'123'320'844, 113'232'518'316'032});
}

TEST(TransformerGraphTest, MatchesTheExportOfGpt2Xl) {
  ExpectLikeExport(R"("model_type": "gpt2", "n_layer": 48, "n_embd": 1600, "n_head": 25)", 4, 1024,
                   {1'557'611'200, 19'124'282'116, 56'428'301'732, 14'026'814'259'200});
}

// Measured on transformers 5.17 in bf16, with saved-tensor hooks, for 4 sequences of 64 tokens.
struct SmallModel {
  std::string_view name;
  std::string_view config;
  int64_t parameters;
  int64_t saved_with_sdpa;
  int64_t saved_with_eager_attention;
};

constexpr SmallModel kSmallModels[] = {
    {"Llama", R"("model_type": "llama")", 1043584, 7353348, 9171972},
    {"LlamaWithBiases", R"("model_type": "llama", "attention_bias": true, "mlp_bias": true,
        "tie_word_embeddings": true, "head_dim": 48)",
     1019520, 7750660, 9700356},
    {"LlamaWithRelu", R"("model_type": "llama", "hidden_act": "relu")", 1043584, 6566916, 8385540},
    {"MistralWithWindow", R"("model_type": "mistral", "sliding_window": 32)", 1043584, 7746564,
     9171972},
    {"Mixtral", R"("model_type": "mixtral", "num_local_experts": 4)", 2815104, 11652164, 13470788},
    {"MixtralWithNoise", R"("model_type": "mixtral", "router_jitter_noise": 0.1)", 5176448,
     11930756, 13749380},
    {"Qwen2", R"("model_type": "qwen2", "use_sliding_window": true, "sliding_window": 32,
        "max_window_layers": 3)",
     1044608, 7451652, 9171972},
    {"Qwen2Moe", R"("model_type": "qwen2_moe", "num_experts": 6, "num_experts_per_tok": 2,
        "moe_intermediate_size": 96, "shared_expert_intermediate_size": 160,
        "decoder_sparse_step": 2)",
     1316736, 7926836, 9745460},
    {"Qwen3", R"("model_type": "qwen3")", 1634432, 14480388, 17085444},
    {"Qwen3Moe", R"("model_type": "qwen3_moe", "num_experts": 6, "num_experts_per_tok": 2,
        "moe_intermediate_size": 96, "mlp_only_layers": [0])",
     1267328, 8236620, 10055244},
    {"Qwen3MoeWithoutExperts", R"("model_type": "qwen3_moe", "num_experts": 0)", 1043840, 8557572,
     10376196},
    {"Gemma", R"("model_type": "gemma")", 2291840, 13510150, 17163782},
    {"Gemma2", R"("model_type": "gemma2", "head_dim": 32, "sliding_window": 32)", 916608, 10765830,
     12912134},
    {"Gemma3", R"("model_type": "gemma3_text", "head_dim": 32, "sliding_window": 32)", 916864,
     12048902, 13474310},
    {"Gpt2", R"("model_type": "gpt2", "attn_pdrop": 0, "resid_pdrop": 0, "embd_pdrop": 0)", 1052416,
     8525316, 9033220},
};

class SmallModelTest : public testing::TestWithParam<SmallModel> {
 protected:
  static std::string Request(bool flash) {
    return WithConfig(
        absl::StrCat(R"("num_hidden_layers": 4, "hidden_size": 128, "intermediate_size": 384,
            "num_attention_heads": 4, "num_key_value_heads": 2, "vocab_size": 1000, )",
                     GetParam().config),
        absl::StrCat(R"("sequence_length": 64, "flash_attention": )", flash ? "true" : "false"));
  }
};

TEST_P(SmallModelTest, HasTheRealModelsParametersAndSavedBytes) {
  const Totals fused = TotalsOf(Expand(Request(true), 4));
  const Totals unfused = TotalsOf(Expand(Request(false), 4));
  EXPECT_EQ(ParameterCount(ResolveJson(Request(true)).value()), GetParam().parameters);
  EXPECT_EQ(fused.parameters, GetParam().parameters);
  EXPECT_NEAR(Ratio(fused.saved_bytes, GetParam().saved_with_sdpa), 1, 0.006);
  EXPECT_NEAR(Ratio(unfused.saved_bytes, GetParam().saved_with_eager_attention), 1, 0.006);
  EXPECT_EQ(fused.flops, unfused.flops);
}

TEST_P(SmallModelTest, IsAChainOfModulesJoinedByOneTensorEach) {
  for (const bool flash : {true, false}) {
    const v1::Graph graph = Expand(Request(flash), 2);
    std::map<std::string, v1::Tensor::Kind> kinds;
    for (const v1::Tensor& tensor : graph.tensors()) {
      EXPECT_TRUE(kinds.emplace(tensor.name(), tensor.kind()).second) << tensor.name();
    }
    std::vector<std::string> modules;
    std::set<std::string> visible;
    std::set<std::string> read = {graph.outputs(0)};
    std::string last_output;
    for (const v1::Node& node : graph.nodes()) {
      SCOPED_TRACE(node.name());
      if (modules.empty() || modules.back() != node.module()) {
        modules.push_back(node.module());
        visible = {last_output};
      }
      for (const std::string& input : node.inputs()) {
        EXPECT_TRUE(kinds.at(input) != v1::Tensor::ACTIVATION || visible.contains(input)) << input;
        read.insert(input);
      }
      for (const std::string& saved : node.saved()) {
        EXPECT_GT(
            std::ranges::count(node.inputs(), saved) + std::ranges::count(node.outputs(), saved), 0)
            << saved;
      }
      visible.insert(node.outputs().begin(), node.outputs().end());
      last_output = node.outputs(0);
    }
    EXPECT_EQ(read.size(), kinds.size());
    EXPECT_THAT(modules,
                testing::ElementsAre("model.embed_tokens", "model.layers.0", "model.layers.1",
                                     "model.layers.2", "model.layers.3", "model.norm", "lm_head"));
  }
}

INSTANTIATE_TEST_SUITE_P(Families, SmallModelTest, testing::ValuesIn(kSmallModels),
                         [](const auto& test) { return std::string(test.param.name); });

TEST(TransformerGraphTest, TiedEmbeddingsAreOneTensorWithTwoReaders) {
  const v1::Graph graph = Expand(WithConfig(R"("model_type": "gpt2")"), 1);
  std::vector<std::string> readers;
  for (const v1::Node& node : graph.nodes()) {
    if (std::ranges::contains(node.inputs(), "model.embed_tokens.weight")) {
      readers.push_back(node.name());
    }
  }
  EXPECT_THAT(readers, testing::ElementsAre("model.embed_tokens", "lm_head"));
}

TEST(TransformerGraphTest, InferenceEndsAtTheLogitsAndSavesNothing) {
  const v1::Graph graph = Expand(WithConfig(R"("model_type": "gpt2")"), 3, /*training=*/false);
  EXPECT_THAT(graph.outputs(), testing::ElementsAre("lm_head:0"));
  EXPECT_THAT(graph.tensors().rbegin()->shape(), testing::ElementsAre(3, 64, 50257));
  EXPECT_EQ(TotalsOf(graph).saved_bytes, 0);
  EXPECT_EQ(std::ranges::count(graph.nodes(), "aten.dropout", &v1::Node::op), 0);
}

TEST(TransformerGraphTest, OnlyAttentionWithoutAMaskIsCausal) {
  const v1::Graph graph = Expand(
      WithConfig(R"("model_type": "gemma2", "num_hidden_layers": 2, "sliding_window": 8)"), 1);
  std::vector<std::string> causal;
  for (const v1::Node& node : graph.nodes()) {
    if (node.causal()) causal.push_back(node.name());
  }
  EXPECT_THAT(causal, testing::ElementsAre("model.layers.1.self_attn.attention"));
}

TEST(TransformerGraphTest, UngatedExpertsHaveTheCountedParameters) {
  const std::string request = WithConfig(R"("model_type": "gpt2")", R"("sequence_length": 8,
      "experts": 4, "experts_per_token": 1, "kv_heads": 3, "dtype": "f32")");
  EXPECT_EQ(TotalsOf(Expand(request, 1)).parameters, ParameterCount(ResolveJson(request).value()));
}

TEST(TransformerGraphTest, RefusesImpossibleMicroBatches) {
  const TransformerShape shape =
      ResolveJson(WithConfig(R"("model_type": "mixtral")",
                             R"("sequence_length": 16777216, "flash_attention": false)"))
          .value();
  ExpectRefusal(ExpandTransformer(shape, 0, true).status(), absl::StatusCode::kInvalidArgument,
                "training.micro_batch_size", "positive");
  ExpectRefusal(ExpandTransformer(shape, std::numeric_limits<int>::max(), true).status(),
                absl::StatusCode::kResourceExhausted, "training.micro_batch_size", "2^60");
  ExpectRefusal(ExpandTransformer(shape, 1, false).status(), absl::StatusCode::kResourceExhausted,
                "transformer.sequence_length", "2^60");
}

}  // namespace
}  // namespace shardplan
