#include "core/model/transformer.h"

#include <string>
#include <string_view>
#include <vector>

#include "tests/model/transformer_testing.h"

namespace shardplan {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::SizeIs;

constexpr auto kOverLimit = absl::StatusCode::kResourceExhausted;

std::string Small(std::string_view more) {
  return absl::StrCat(R"("sequence_length": 16, "layers": 2, "hidden_size": 64, "ffn_size": 96,
                         "vocab_size": 100, )",
                      more);
}

TEST(TransformerTest, FieldsAloneDescribeLlama3) {
  const auto shape = ResolveJson(R"("sequence_length": 8192, "layers": 32, "hidden_size": 4096,
      "ffn_size": 14336, "heads": 32, "kv_heads": 8, "vocab_size": 128256)");
  EXPECT_EQ(ParameterCount(shape.value()), 8'030'261'248);
}

TEST(TransformerTest, FieldsAloneDescribeMixtral) {
  const auto shape = ResolveJson(R"("sequence_length": 8192, "layers": 32, "hidden_size": 4096,
      "ffn_size": 14336, "heads": 32, "kv_heads": 8, "vocab_size": 32000, "experts": 8,
      "experts_per_token": 2)");
  EXPECT_EQ(ParameterCount(shape.value()), 46'702'792'704);
}

TEST(TransformerTest, CountsAnUngatedTiedModel) {
  const auto shape =
      ResolveJson(Small(R"("heads": 4, "gated_mlp": false, "tied_embeddings": true)"));
  EXPECT_EQ(ParameterCount(shape.value()),
            100 * 64 + 2 * (4 * 64 * 64 + 2 * 64 * 96 + 2 * 64) + 64);
}

TEST(TransformerTest, StatesEachDefault) {
  std::vector<std::string> assumptions;
  ASSERT_TRUE(ResolveJson(Small(R"("heads": 4)"), assumptions).ok());
  for (const std::string_view words :
       {"kv_heads is taken as 4", "head_size is taken as 16", "gated_mlp is taken as true",
        "tied_embeddings is taken as false", "flash_attention is taken as true",
        "dtype is taken as bf16"}) {
    EXPECT_THAT(assumptions, Contains(HasSubstr(words)));
  }
}

TEST(TransformerTest, AssumesOnlyTheDesignWhenAllIsStated) {
  std::vector<std::string> assumptions;
  const auto shape = ResolveJson(Small(R"("heads": 5, "kv_heads": 1, "head_size": 8,
      "gated_mlp": true, "tied_embeddings": false, "flash_attention": true, "dtype": "torch.half",
      "fused_kernels": true)"),
                                 assumptions);
  EXPECT_EQ(shape.value().dtype, "f16");
  EXPECT_THAT(assumptions, SizeIs(1));
}

TEST(TransformerTest, RefusesBadFields) {
  const auto expect = [](std::string_view more, std::string_view field, std::string_view words) {
    ExpectRefusal(ResolveJson(Small(more)).status(), kInvalid, field, words);
  };
  expect(R"("kv_heads": 4)", "transformer.heads", "required");
  expect(R"("heads": -4)", "transformer.heads", "-4");
  expect(R"("heads": 5)", "transformer.heads", "head_size");
  expect(R"("heads": 4, "kv_heads": 3)", "transformer.kv_heads", "divide");
  expect(R"("heads": 4, "experts": 4)", "transformer.experts_per_token", "required");
  expect(R"("heads": 4, "experts_per_token": 2)", "transformer.experts_per_token", "0 experts");
  expect(R"("heads": 4, "dtype": "int16")", "transformer.dtype", "int16");
  expect(R"("heads": 4, "dtype": "fp8")", "transformer.dtype", "fp8");
  ExpectRefusal(ResolveJson("").status(), kInvalid, "transformer.sequence_length", "required");
}

TEST(TransformerTest, RefusesAbsurdSizes) {
  ExpectRefusal(ResolveJson(R"("layers": 2000000000)").status(), kOverLimit, "transformer.layers",
                "1024");
  const auto largest = ResolveJson(absl::StrCat(
      R"("sequence_length": 1, "experts_per_token": 1, "layers": )", kMaxTransformerLayers,
      R"(, "hidden_size": )", kMaxHiddenSize, R"(, "ffn_size": )", kMaxFfnSize, R"(, "heads": )",
      kMaxHeads, R"(, "head_size": )", kMaxHeadSize, R"(, "vocab_size": )", kMaxVocabSize,
      R"(, "experts": )", kMaxExperts));
  ExpectRefusal(largest.status(), kOverLimit, "transformer", "parameters");
}

}  // namespace
}  // namespace shardplan
