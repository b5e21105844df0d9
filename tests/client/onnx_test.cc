#include <string>
#include <vector>

#include "absl/strings/escaping.h"
#include "client/onnx/importer.h"
#include "client/onnx/modules.h"
#include "core/model/graph.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/testing/onnx/models.h"
#include "tests/testing/random.h"
#include "tests/testing/refusals.h"

namespace shardplan::client {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Pair;

absl::StatusOr<OnnxModel> Try(const std::string& text, const OnnxOptions& options = {}) {
  absl::StatusOr<OnnxModel> model = ImportOnnx(OnnxFromText(text), options);
  if (model.ok()) {
    EXPECT_EQ(ReadGraph(model->graph, {}).status(), absl::OkStatus());
  }
  return model;
}

OnnxModel Import(const std::string& text, const OnnxOptions& options = {}) {
  return Try(text, options).value();
}

const v1::Tensor& TensorNamed(const OnnxModel& model, const std::string& name) {
  const auto found = std::ranges::find(model.graph.tensors(), name, &v1::Tensor::name);
  CHECK(found != model.graph.tensors().end()) << name;
  return *found;
}

const v1::Node& WriterOf(const OnnxModel& model, const std::string& name) {
  const auto found = std::ranges::find_if(model.graph.nodes(), [&](const v1::Node& node) {
    return std::ranges::contains(node.outputs(), name);
  });
  CHECK(found != model.graph.nodes().end()) << name;
  return *found;
}

std::vector<std::string> Ops(const OnnxModel& model) {
  std::vector<std::string> ops;
  for (const v1::Node& node : model.graph.nodes()) ops.push_back(node.op());
  return ops;
}

// A Div and a Where, at which the library's own data propagation stops, decide its shapes.
constexpr char kHeads[] = R"(
  heads (float[batch, time, 64] x) => (float[] y)
  <float[64, 64] w = ["location": "absent.bin"]> {
    shape = Shape(x)
    zero = Constant<value_ints = [0]>()
    two = Constant<value_ints = [2]>()
    four = Constant<value_ints = [4]>()
    leading = Slice(shape, zero, two)
    width = Gather(shape, two)
    size = Div(width, four)
    wanted = Concat<axis = 0>(leading, four, size)
    unset = Equal(wanted, zero)
    target = Where(unset, two, wanted)
    product = MatMul(x, w)
    y = Reshape(product, target)
  })";
const OnnxOptions kHeadsSizes = {.dimensions = {{"batch", 3}, {"time", 5}}};

constexpr char kLoop[] = R"(
  loop (float[4, 8] x, bool go) => (float[] last, float[] all)
  <int64 count = {3}> {
    last, all = Loop(count, go, x) <body = step (int64 i, bool on, float[] state)
        => (bool on, float[] next, float[] each) <float[8, 8] w = ["location": "w"]> {
      next = MatMul(state, w)
      each = Relu(next)
    }>
  })";

constexpr char kBranches[] = R"(
  branches (float[4, 8] x, bool flag) => (float[] y) <float[8] bias = ["location": "b"]> {
    y = If(flag) <
      then_branch = cheap () => (float[] sum) { sum = Add(x, bias) },
      else_branch = dear () => (float[] product) <float[8, 8] w = ["location": "w"]> {
        product = MatMul(x, w)
      }>
  })";

constexpr char kFunctions[] = R"(
  calls (float[2, 3, 4] x) => (float[] y) {
    [first] middle = custom.Turn<order = [2, 0, 1]>(x)
    [second] y = custom.Turn(middle)
  }
  <domain: "custom", opset_import: ["": 23]>
  Turn <order> (in) => (out) {
    [turn] turned = Transpose<perm: ints = @order>(in)
    out = Relu(turned)
  })";

constexpr char kSequences[] = R"(
  sequences (float[5, 4] x) => (float[] y) <int64 two = {2}, int64 end = {-1}> {
    pieces = SplitToSequence(x, two)
    tail = SequenceAt(pieces, end)
    more = SequenceInsert(pieces, tail)
    y = ConcatFromSequence<axis = 0>(more)
  })";

constexpr char kScan[] = R"(
  scan (float[4] start, float[4, 6] x) => (float[] total, float[] sums) {
    total, sums = Scan<num_scan_inputs = 1, scan_input_axes = [1], body = step (float[] sum,
        float[] column) => (float[] next, float[] next) { next = Add(sum, column) }>(start, x)
  })";

TEST(OnnxTest, WorksOutShapesAndLeavesTheirArithmeticOut) {
  const OnnxModel model = Import(kHeads, kHeadsSizes);
  EXPECT_THAT(Ops(model), ElementsAre("MatMul", "Reshape"));
  EXPECT_THAT(TensorNamed(model, "y").shape(), ElementsAre(3, 5, 4, 16));
  EXPECT_THAT(model.graph.outputs(), ElementsAre("y"));
  EXPECT_THAT(model.assumptions, Contains(HasSubstr("are in no part: 10")));
}

TEST(OnnxTest, SaysWhenWeightsArePlannedInFloat32) {
  const std::string text =
      "g (float[2,2] x) => (y) <float[2,2] w = {1,2,3,4}> { y = MatMul(x, w) }";
  const auto says_so = Contains(HasSubstr("runs in float32"));
  EXPECT_THAT(Import(text).assumptions, says_so);
  EXPECT_THAT(Import(text, {.float_dtype = "bf16"}).assumptions, testing::Not(says_so));
}

TEST(OnnxTest, FoldsAsTheOperatorsAreSpecified) {
  const std::vector<std::pair<std::string, std::vector<int64_t>>> cases = {
      {"s = Slice(list, minus, lowest, zero, minus)", {7, 5, 3, 2}},
      {"m = Reshape(list, square) t = Transpose(m) s = Reshape(t, minus)", {2, 5, 3, 7}},
      {"n = Neg(list) s = Mod(n, five)", {3, 2, 0, 3}},
      {"n = Neg(list) d = Div(n, five) s = Abs(d)", {0, 0, 1, 1}},
      {"a, s = Split<num_outputs = 2>(list)", {5, 7}},
      {"s = ReduceProd(list)", {210}},
      {"s = Gather(list, minus)", {7}},
      {"s = Range(one, five, one)", {1, 2, 3, 4}},
      {"f = Cast<to = 1>(list) r = Sqrt(f) c = Ceil(r) s = Cast<to = 7>(c)", {2, 2, 3, 3}},
      {"h = Shape(square) c = ConstantOfShape<value = int64[1] {3}>(h) s = Mul(c, square)", {6, 6}},
  };
  for (const auto& [nodes, shape] : cases) {
    const OnnxModel model = Import(
        R"(g (float x) => (float[] y) <int64[4] list = {2, 3, 5, 7}, int64[1] minus = {-1},
           int64[1] lowest = {-9223372036854775807}, int64[1] zero = {0}, int64[2] square = {2, 2},
           int64 one = {1}, int64 five = {5}> {)" +
        nodes + " y = Expand(x, s) }");
    EXPECT_THAT(TensorNamed(model, "y").shape(), testing::ElementsAreArray(shape)) << nodes;
  }
}

TEST(OnnxTest, NamesEveryDimensionThatLacksASize) {
  const absl::Status status = Try(kHeads).status();
  ExpectInvalid(status, "dimensions", R"("batch", "time")");
  EXPECT_EQ(DetailsOf(status).metadata["example"], "batch=N,time=N");
  ExpectInvalid(Try(kHeads, {.dimensions = {{"batch", 1}, {"time", 1}, {"tmie", 1}}}).status(),
                "dimensions", R"("tmie" is not)");
  const std::string unnamed = "g (float[?, 4] x) => (float[] y) { y = Relu(x) }";
  ExpectInvalid(Try(unnamed).status(), "dimensions", R"("x:0")");
  EXPECT_THAT(TensorNamed(Import(unnamed, {.dimensions = {{"x:0", 7}}}), "y").shape(),
              ElementsAre(7, 4));
}

TEST(OnnxTest, AShapeThatCannotBeInferredNamesItsTensor) {
  const std::string nonzero = "g (float[4] x) => (int64[1, found] y) { y = NonZero(x) }";
  ExpectInvalid(Try(nonzero).status(), R"(tensor "y")", R"("found")");
  EXPECT_THAT(TensorNamed(Import(nonzero, {.dimensions = {{"found", 3}}}), "y").shape(),
              ElementsAre(1, 3));
  ExpectInvalid(Try("g (float[4] x) => (float[] y) { t = custom.Op(x) y = Relu(t) }").status(),
                R"(tensor "t")", "which ONNX does not define");
  ExpectInvalid(Try("g (float[2, 3] x) => (float[] y) { y = MatMul(x, x) }").status(),
                R"(tensor "y")", "f32[2,3], f32[2,3]");
  ExpectInvalid(
      Try("g (float[6] x) => (float[] y) <int64[1] s = {5}> { y = Reshape(x, s) }").status(),
      R"(tensor "y")", "number of elements");
  ExpectInvalid(Try("g (float[4] x) => (float[] y) { y = Relu(z) }").status(), R"(tensor "z")",
                "before anything defines it");
}

TEST(OnnxTest, ReportsAnOperatorOfUnknownCost) {
  const OnnxModel model = Import(
      R"(g (float[n, 4] x) => (float["n*4"] y) <float["n*4"] flat, int64[1] all = {-1}> {
           flat = Reshape(x, all)
           y = custom.MatMul(flat)
         })",
      {.dimensions = {{"n", 3}}});
  EXPECT_THAT(TensorNamed(model, "y").shape(), ElementsAre(12));
  EXPECT_THAT(model.unknown_operators, ElementsAre(Pair("custom.MatMul", 1)));
  EXPECT_THAT(model.assumptions, Contains(HasSubstr(R"("custom.MatMul" (1 node))")));
  EXPECT_THAT(Import(kHeads, kHeadsSizes).unknown_operators, IsEmpty());
}

TEST(OnnxTest, CountsFlops) {
  const std::vector<std::tuple<std::string, std::string, double>> cases = {
      {"float[7, 2, 3] a, float[3, 5] b", "MatMul(a, b)", 2 * 7 * 2 * 3 * 5},
      {"float[3, 2] a, float[5, 3] b", "Gemm<transA = 1, transB = 1>(a, b)", 2 * 2 * 3 * 5},
      {"float[2, 4, 9, 9] a, float[6, 2, 3, 3] b", "Conv<group = 2, strides = [2, 2]>(a, b)",
       2 * (2 * 6 * 4 * 4) * (2 * 3 * 3)},
      {"float[2, 4, 5, 5] a, float[4, 3, 2, 2] b", "ConvTranspose<strides = [2, 2]>(a, b)",
       2 * (2 * 4 * 5 * 5) * (3 * 2 * 2)},
      {"float[7, 2, 3] a, float[7, 3, 5] b", R"(Einsum<equation = "...ij, ...jk -> ...ik">(a, b))",
       2 * 7 * 2 * 3 * 5},
      {"float[2, 3] a, float[3, 5] b, float[5, 7] c",
       R"(Einsum<equation = "ij,jk,kl->il">(a, b, c))", 2 * 2 * 3 * 5 + 2 * 2 * 5 * 7},
      {"float[2, 4, 6, 8] a, float[2, 2, 10, 8] b", "Attention(a, b, b)", 4 * 2 * 4 * 6 * 10 * 8},
      {"float[5, 2, 3] a, float[1, 16, 3] b, float[1, 16, 4] c", "LSTM<hidden_size = 4>(a, b, c)",
       2 * 5 * 2 * 16 * (3 + 4)},
      {"float[5, 2] a", "Softmax(a)", 0},
  };
  for (const auto& [inputs, node, flops] : cases) {
    const OnnxModel model =
        Import(absl::StrCat("g (", inputs, ") => (float[] y) { y = ", node, "}"));
    EXPECT_EQ(WriterOf(model, "y").flops(), flops) << node;
  }
  EXPECT_TRUE(
      Import("g (float[1, 2, 6, 8] a) => (float[] y) { y = Attention<is_causal = 1>(a, a, a) }")
          .graph.nodes(0)
          .causal());
}

TEST(OnnxTest, AReshapeThatMergesTransposedDimensionsCopies) {
  const OnnxModel model = Import(R"(
    g (float[4, 6] x) => (float[] merged) <int64[1] flat = {24}, int64[3] finer = {3, 2, 4}> {
      plain = Reshape(x, flat)
      turned = Transpose(x)
      split = Reshape(turned, finer)
      merged = Reshape(turned, flat)
      narrowed = Cast<to = 16>(x)
    })",
                                 {.float_dtype = "bf16"});
  for (const char* view : {"plain", "turned", "split", "narrowed"}) {
    EXPECT_TRUE(WriterOf(model, view).view()) << view;
  }
  EXPECT_FALSE(WriterOf(model, "merged").view());
  EXPECT_EQ(TensorNamed(model, "x").dtype(), "bf16");
}

TEST(OnnxTest, SavesWhatAutogradWould) {
  const OnnxModel model = Import(R"(
    g (float[4, 8] x) => (float[] y)
    <float[8, 8] w = ["location": "w"], float[8] gain = ["location": "g"], float half = {0.5},
     bool training = {1}> {
      before = Relu(x)
      first = MatMul(before, w)
      scaled = Mul(first, half)
      masked = Mul(scaled, x)
      normed = LayerNormalization(masked, gain)
      second = MatMul(normed, w)
      dropped = Dropout(second, half, training)
      y = Relu(dropped)
    })");
  EXPECT_THAT(WriterOf(model, "before").saved(), IsEmpty());
  EXPECT_THAT(WriterOf(model, "first").saved(), ElementsAre("before"));
  EXPECT_THAT(WriterOf(model, "scaled").saved(), IsEmpty());
  EXPECT_THAT(WriterOf(model, "masked").saved(), ElementsAre("x"));
  EXPECT_THAT(WriterOf(model, "normed").saved(), ElementsAre("masked", "gain"));
  EXPECT_EQ(WriterOf(model, "normed").saved_extra_bytes(), 4 * 2 * 4);
  EXPECT_THAT(WriterOf(model, "second").saved(), ElementsAre("normed", "w"));
  EXPECT_EQ(WriterOf(model, "dropped").saved_extra_bytes(), 4 * 8);
  EXPECT_THAT(WriterOf(model, "y").saved(), ElementsAre("y"));
}

TEST(OnnxTest, FindsWeightsHoweverTheyAreLeftOut) {
  const OnnxModel model = Import(R"(
    g (float[2, 8] x, float[2, 8] mask, float[8, 8] fed, float[8] bias) => (float[] y)
    <int64[2] shape = {8, 8}, float[8] gain = ["location": "g"], float[8] mean = ["location": "m"]> {
      filled = ConstantOfShape(shape)
      turned = Transpose(fed)
      a = MatMul(x, turned)
      b = Add(a, bias)
      c = Add(b, mask)
      d = Gemm(c, filled)
      y = BatchNormalization(d, gain, gain, mean, mean)
    })");
  for (const char* name : {"fed", "bias", "filled", "gain"}) {
    EXPECT_EQ(TensorNamed(model, name).kind(), v1::Tensor::PARAMETER) << name;
  }
  EXPECT_EQ(TensorNamed(model, "mask").kind(), v1::Tensor::INPUT);
  EXPECT_EQ(TensorNamed(model, "mean").kind(), v1::Tensor::CONSTANT);
  EXPECT_THAT(model.assumptions, Contains(HasSubstr("144 parameters")));
}

TEST(OnnxTest, ReadsModulesFromWhatExportersLeave) {
  EXPECT_EQ(onnx_import::ModuleInScopes("['', 'model', 'model.layers.0', 'add']"),
            "model.layers.0");
  EXPECT_EQ(onnx_import::ModuleInScopes("['', 'add']"), "");
  EXPECT_EQ(onnx_import::ModuleInName("/layer1/layer1.0/conv1/Conv"), "layer1.0.conv1");
  EXPECT_EQ(onnx_import::ModuleInName("/model/layers.3/mlp/Mul_1"), "model.layers.3.mlp");
  const OnnxModel model = Import(R"(
    g (float[2, 8] x) => (float[] y)
    <float[8, 8] val_1 = ["location": "w"], float[8] "h.0.up.bias" = ["location": "w"],
     float[8, 8] "h.1.up.weight" = ["location": "w"]> {
      a = MatMul(x, val_1)
      b = Add(a, "h.0.up.bias")
      c = Add(b, x)
      y = MatMul(c, "h.1.up.weight")
    })");
  EXPECT_EQ(WriterOf(model, "a").module(), "h.0.up");
  EXPECT_EQ(WriterOf(model, "c").module(), "h.0");
  EXPECT_EQ(WriterOf(model, "y").module(), "h.1.up");
  const OnnxModel named = Import(R"(
    g (float[2] x) => (float[] y) {
      ["/h.0/attn/Relu"] a = Relu(x)
      [added_by_an_optimiser] b = Relu(a)
      ["/h.0/mlp/Relu"] y = Relu(b)
    })");
  EXPECT_EQ(WriterOf(named, "b").module(), "h.0");
}

TEST(OnnxTest, UnrollsALoopOnOneDeviceWithOneCopyOfItsWeights) {
  const OnnxModel model = Import(kLoop);
  EXPECT_THAT(Ops(model),
              ElementsAre("MatMul", "Relu", "MatMul", "Relu", "MatMul", "Relu", "Loop"));
  for (const v1::Node& node : model.graph.nodes()) EXPECT_EQ(node.colocation(), "Loop_0");
  EXPECT_THAT(TensorNamed(model, "all").shape(), ElementsAre(3, 4, 8));
  EXPECT_THAT(model.assumptions, Contains(HasSubstr("64 parameters")));
  EXPECT_THAT(model.assumptions, Contains(HasSubstr("trip count: 1")));
}

TEST(OnnxTest, TakesTheCostlierBranchAndHoldsTheOthersWeights) {
  const OnnxModel model = Import(kBranches);
  EXPECT_THAT(Ops(model), ElementsAre("MatMul", "If"));
  EXPECT_THAT(WriterOf(model, "y").inputs(), Contains("bias"));
  EXPECT_THAT(model.assumptions, Contains(HasSubstr("72 parameters")));
}

TEST(OnnxTest, ABranchMayDependOnShapesButAShapeNotOnData) {
  const std::string branches = R"( y = If(flag) <
      then_branch = a () => (float[] t) { t = Transpose(x) },
      else_branch = b () => (float[] e) { e = Relu(x) }> })";
  EXPECT_THAT(Ops(Import("g (float[2, 3] x) => (float[] y) <int64 six = {6}> {"
                         "size = Size(x) flag = Less(size, six)" +
                         branches)),
              ElementsAre("Relu"));
  ExpectInvalid(Try("g (float[2, 3] x, bool flag) => (float[] y) {" + branches).status(),
                R"(tensor "y")", "which branch");
}

TEST(OnnxTest, FollowsFunctionsScansAndSequences) {
  const OnnxModel calls = Import(kFunctions);
  EXPECT_EQ(calls.graph.nodes(0).name(), "first/turn");
  EXPECT_THAT(TensorNamed(calls, calls.graph.outputs(0)).shape(), ElementsAre(3, 2, 4));
  EXPECT_THAT(TensorNamed(Import(kScan), "sums").shape(), ElementsAre(6, 4));
  EXPECT_THAT(TensorNamed(Import(kSequences), "y").shape(), ElementsAre(6, 4));
}

TEST(OnnxTest, RefusesEndlessExpansion) {
  const std::string recursive = R"(
    g (float[2] x) => (float[] y) { y = custom.Again(x) }
    <domain: "custom", opset_import: ["custom": 1]> Again (in) => (out) { out = custom.Again(in) })";
  const std::string endless = R"(
    g (float[2] x) => (float[] y) {
      y = Loop("", "", x) <body = b (int64 i, bool on, float[] s) => (bool on, float[] s) {}>
    })";
  for (const std::string& text : {recursive, endless}) {
    EXPECT_EQ(Try(text).status().code(), absl::StatusCode::kResourceExhausted);
  }
}

// Whatever comes in, the answer is a refusal or a graph that the planner accepts.
bool ExpectSound(const std::string& bytes, const OnnxOptions& options = {}) {
  const absl::StatusOr<OnnxModel> model = ImportOnnx(bytes, options);
  if (model.ok()) {
    EXPECT_EQ(ReadGraph(model->graph, {}).status(), absl::OkStatus()) << absl::CHexEscape(bytes);
  } else {
    EXPECT_NE(DetailsOf(model.status()).field, "") << model.status();
  }
  return model.ok();
}

TEST(OnnxTest, SurvivesTruncatedAndCorruptFiles) {
  Random random(1);
  for (const char* text : {kHeads, kLoop, kBranches, kFunctions, kSequences, kScan}) {
    const std::string bytes = OnnxFromText(text);
    const OnnxOptions options = text == kHeads ? kHeadsSizes : OnnxOptions();
    for (size_t size = 0; size < bytes.size(); ++size) ExpectSound(bytes.substr(0, size), options);
    for (int trial = 0; trial < 1000; ++trial) {
      std::string corrupt = bytes;
      const int place = random.Between(0, static_cast<int>(corrupt.size()) - 1);
      corrupt[place] = static_cast<char>(random.Between(0, 255 >> trial % 8));
      ExpectSound(corrupt, options);
    }
  }
  ExpectInvalid(ImportOnnx("").status(), "model", "not in the ONNX format");
}

TEST(OnnxTest, RefusesNodesThatWouldCrashTheLibrary) {
  for (const char* node :
       {"DepthToSpace<blocksize = 4294967296>(x)", "GatherND<batch_dims = -5>(x, pair)",
        "LayerNormalization<axis = -9>(x, x)", "Split<num_outputs = 1073741824>(x)",
        "ConstantOfShape(huge)", "Expand(x, huge)", R"(Resize(x, "", "", huge))"}) {
    const std::string inputs = "float[2, 2, 2, 2] x, int64[2] pair, int64[1099511627776] huge";
    ExpectInvalid(Try(absl::StrCat("g (", inputs, ") => (float[] y) { y = ", node, "}")).status(),
                  R"(tensor "y")", "cannot be inferred from");
  }
}

TEST(OnnxTest, SurvivesMalformedNodesOfEveryOperator) {
  int imported = 0;
  for (int schema = 0; schema < OnnxSchemaCount(); ++schema) {
    for (int seed = 0; seed < 50; ++seed)
      imported += ExpectSound(RandomOnnxNode(schema, 1000 * seed + schema));
  }
  EXPECT_GT(imported, 5 * OnnxSchemaCount());
}

}  // namespace
}  // namespace shardplan::client
