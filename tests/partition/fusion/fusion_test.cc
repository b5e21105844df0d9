#include <algorithm>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "core/partition/fusion/operators.h"
#include "core/partition/fusion/unit_order.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/benchmarks/fusion_baseline.h"
#include "tests/partition/plans.h"
#include "tests/testing/fusion_graphs.h"
#include "tests/testing/graphs.h"
#include "tests/testing/random.h"
#include "tests/testing/refusals.h"
#include "tests/testing/text_proto.h"

namespace shardplan {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::UnorderedElementsAre;
using testing::UnorderedElementsAreArray;

// "A B:A x:AB" has three nodes, each with those that it reads. Capitals are fusable, and g is a
// getitem. Outputs have 10 bytes unless `bytes` says otherwise.
v1::PartitionRequest Sketch(std::string_view text, const std::map<char, int64_t>& bytes = {}) {
  v1::Graph graph;
  for (const std::string_view word : absl::StrSplit(text, ' ')) {
    std::vector<std::string> after;
    for (size_t index = 2; index < word.size(); ++index) after.emplace_back(1, word[index]);
    const char name = word[0];
    const char* other = name == 'g' ? "getitem" : kOtherOp;
    AddOperator(graph, {name}, absl::ascii_isupper(name) ? kFusableOp : other, after,
                bytes.contains(name) ? bytes.at(name) : 10);
  }
  return FusionRequest(graph);
}

std::vector<std::string> PartsOf(const v1::PartitionRequest& request) {
  std::vector<std::string> parts;
  const v1::PartitionResponse response = MustPartition(request);
  for (const v1::Part& part : response.parts()) {
    std::string& names = parts.emplace_back();
    for (const std::string& node : part.nodes()) names += node;
    std::ranges::sort(names);
  }
  return parts;
}

std::vector<std::string> BaselinePartsOf(const v1::PartitionRequest& request) {
  KernelClusterBaseline baseline(request);
  std::vector<std::string> parts(request.graph().nodes_size());
  for (int node = 0; node < std::ssize(parts); ++node) {
    parts[baseline.ClusterOf(node)] += request.graph().nodes(node).name();
  }
  std::erase(parts, "");
  return parts;
}

TEST(FusionTest, MindSporesCasesAreMatchedOrBeaten) {
  const std::map<std::string, std::vector<std::string>> cases = {
      {"A B:A C:B", {"ABC"}},
      {"A x:A B:xA", {"A", "x", "B"}},
      {"A B:A x:A D:Bx", {"A", "x", "BD"}},
      {"A B:A C:A", {"ABC"}},
      {"x B:x C:x", {"x", "B", "C"}},
      {"A B:A x:B D:xA E:D", {"AB", "x", "DE"}},
      {"x g:x B:g", {"x", "g", "B"}},
      {"K g:K B:g", {"KgB"}},
  };
  for (const auto& [text, parts] : cases) {
    v1::PartitionRequest request = Sketch(text);
    EXPECT_THAT(BaselinePartsOf(request), UnorderedElementsAreArray(parts)) << text;
    const double baseline = KernelClusterBaseline(request).CutBytes();
    request.mutable_fusion()->add_extra_ops("getitem");
    const v1::PartitionResponse response = MustPartition(request);
    EXPECT_LE(response.cut_bytes(), baseline) << text;
    EXPECT_EQ(response.lower_bound(), response.cut_bytes()) << text;
  }
}

TEST(FusionTest, NoClusterWaitsForWhatWaitsForIt) {
  EXPECT_THAT(PartsOf(Sketch("A x:A B:xA")), ElementsAre("A", "x", "B"));
  EXPECT_THAT(PartsOf(Sketch("A B:A x:B D:xA E:D")), ElementsAre("AB", "x", "DE"));
  // Either pair may fuse, but not both.
  EXPECT_THAT(PartsOf(Sketch("A B x:A y:B C:Ay D:Bx", {{'A', 20}})),
              ElementsAre("B", "y", "AC", "x", "D"));
}

TEST(FusionTest, SizesDecideWhichSideANodeJoins) {
  EXPECT_THAT(PartsOf(Sketch("A B:A x:A D:Bx", {{'A', 1000}, {'B', 2}})),
              ElementsAre("AB", "x", "D"));
  EXPECT_THAT(PartsOf(Sketch("A B:A x:A D:Bx", {{'A', 2}, {'B', 1000}})),
              ElementsAre("A", "x", "BD"));
}

TEST(FusionTest, SiblingsShareARead) {
  EXPECT_THAT(PartsOf(Sketch("x B:x C:x")), ElementsAre("x", "BC"));
}

TEST(FusionTest, ALimitCutsAChainWhereItIsThinnest) {
  v1::PartitionRequest request =
      Sketch("A B:A C:B D:C E:D F:E", {{'A', 5}, {'B', 9}, {'C', 6}, {'D', 9}, {'E', 5}});
  request.mutable_fusion()->set_max_nodes(3);
  EXPECT_THAT(PartsOf(request), ElementsAre("ABC", "DEF"));

  v1::Graph chain = ChainGraph(std::vector<double>(10'000), 7);
  for (v1::Node& node : *chain.mutable_nodes()) node.set_op("Add");
  const v1::PartitionResponse response = MustPartition(FusionRequest(chain, 100));
  EXPECT_EQ(PartSizes(response), std::vector<int>(100, 100));
  EXPECT_EQ(response.lower_bound(), 99 * 7);
}

TEST(FusionTest, APartListsWhatItReadsAndWhatOutlivesIt) {
  v1::PartitionRequest request = Sketch("x A:x B:Ax C:B D:C y:C");
  v1::Graph& graph = *request.mutable_graph();
  AddWeight(graph, *graph.mutable_nodes(1), "w", 4);
  graph.add_outputs("D.out");
  graph.mutable_nodes(2)->add_saved("A.out");
  v1::Part part = MustPartition(request).parts(1);
  EXPECT_THAT(part.inputs(), ElementsAre("x.out", "w"));
  EXPECT_THAT(part.outputs(), UnorderedElementsAre("C.out", "D.out"));
  EXPECT_TRUE(part.devices().empty());
  EXPECT_FALSE(part.has_memory());

  request.clear_inference();
  part = MustPartition(request).parts(1);
  EXPECT_THAT(part.outputs(), UnorderedElementsAre("A.out", "C.out", "D.out"));
}

TEST(FusionTest, OperatorsMatchInAnySpelling) {
  const fusion::FusableOperators defaults({});
  for (const char* op : {"aten.add", "aten.add_", "aten.add.Tensor", "aten::add_.Scalar", "Add",
                         "torch.ops.aten.mean.dim", "aten.__and__.Tensor", "onnx::Relu"}) {
    EXPECT_TRUE(defaults.Contains(op)) << op;
  }
  for (const char* op :
       {"aten.addmm", "aten.linear.default", "MatMul", "Conv", "add", "aten.", ""}) {
    EXPECT_FALSE(defaults.Contains(op)) << op;
  }
}

TEST(FusionTest, ListsReplaceExtendAndTrim) {
  const fusion::FusableOperators trimmed(FromText<v1::Fusion>(
      "extra_ops: ['MatMul', 'Conv'] excluded_ops: ['Conv', 'aten::mul', 'aten.add_']"));
  EXPECT_TRUE(trimmed.Contains("MatMul"));
  EXPECT_TRUE(trimmed.Contains("aten.add.Tensor"));
  EXPECT_FALSE(trimmed.Contains("aten.add_.Tensor"));
  EXPECT_FALSE(trimmed.Contains("aten.mul_.Tensor"));
  EXPECT_FALSE(trimmed.Contains("Conv"));
  const fusion::FusableOperators replaced(FromText<v1::Fusion>("fusable_ops: 'RealDiv'"));
  EXPECT_TRUE(replaced.Contains("RealDiv"));
  EXPECT_FALSE(replaced.Contains("Add"));
}

TEST(FusionTest, OverloadsDifferOnlyWhereBothSidesGiveOne) {
  const fusion::FusableOperators operators(
      FromText<v1::Fusion>("excluded_ops: [' torch.ops.aten.max.dim\\r']"));
  EXPECT_FALSE(operators.Contains("aten.max.dim"));
  EXPECT_FALSE(operators.Contains("aten.max"));
  EXPECT_TRUE(operators.Contains("aten.max.other"));
}

TEST(FusionTest, ListsThatMissTheGraphAreNoted) {
  const auto notes = [](std::string_view lists) {
    return MustPartition(With(Sketch("A B:A x:B"), lists)).provenance().assumptions();
  };
  EXPECT_THAT(notes("fusion { extra_ops: 'aten::linear.default' }"), ElementsAre());
  EXPECT_THAT(notes("fusion { excluded_ops: ['aten.ad', 'aten.linear', 'Add'] }"),
              ElementsAre("In fusion.excluded_ops, no node matches \"aten.ad\" or 1 more."));
  EXPECT_THAT(notes("fusion { fusable_ops: 'add' }"),
              ElementsAre("In fusion.fusable_ops, no node matches \"add\".",
                          "No node is fusable; an op here looks like \"aten.add\"."));
}

TEST(FusionTest, NodesForUnlikeDevicesStayApart) {
  v1::PartitionRequest request = Sketch("A B:A C:B D:C", {{'A', 1}});
  for (const char* kind : {"gpu", "npu"})
    request.mutable_graph()->mutable_nodes(2)->add_device_kinds(kind);
  for (const char* kind : {"npu", "gpu"})
    request.mutable_graph()->mutable_nodes(3)->add_device_kinds(kind);
  request.mutable_graph()->mutable_nodes(0)->add_device_kinds("cpu");
  EXPECT_THAT(PartsOf(request), ElementsAre("A", "BCD"));
}

TEST(FusionTest, FixedPartsStayApartAndOthersJoinThem) {
  v1::PartitionRequest request = Sketch("A B:A C:B D:C", {{'B', 1}});
  AddFixedPart(request, {"A"});
  AddFixedPart(request, {"D"});
  EXPECT_THAT(PartsOf(request), ElementsAre("AB", "CD"));
}

TEST(FusionTest, APlanCanBeSentBack) {
  // The larger has more parts than a pipeline may.
  for (const int nodes : {60, 12'000}) {
    v1::PartitionRequest request = FusionRequest(RandomOperators(nodes, 6, 3, 3));
    const v1::PartitionResponse response = MustPartition(request);
    *request.mutable_fixed_parts() = response.parts();
    const v1::PartitionResponse again = MustPartition(request);
    EXPECT_EQ(again.provenance().fingerprint(), response.provenance().fingerprint());
    EXPECT_EQ(again.objective(), response.objective());
    EXPECT_EQ(again.lower_bound(), response.objective());
  }
}

TEST(FusionTest, AWholeModuleThatCannotFuseIsAPartOfItsOwn) {
  v1::PartitionRequest request = Sketch("A B:A x:B C:x D:C");
  for (const int node : {1, 2}) request.mutable_graph()->mutable_nodes(node)->set_module("block");
  request.add_keep_whole("block");
  EXPECT_THAT(PartsOf(request), ElementsAre("A", "Bx", "CD"));
}

TEST(FusionTest, ColocationHoldsWithoutFusing) {
  v1::PartitionRequest request = Sketch("A x:A B:x");
  for (const int node : {0, 2}) request.mutable_graph()->mutable_nodes(node)->set_colocation("c");
  EXPECT_THAT(PartsOf(request), ElementsAre("A", "x", "B"));
}

TEST(FusionTest, AnInventoryIsNotedAsUnused) {
  v1::PartitionRequest request = Sketch("A B:A x:B");
  *request.mutable_inventory() = OneHost(2);
  request.set_include_dot(true);
  const v1::PartitionResponse response = MustPartition(request);
  EXPECT_THAT(response.provenance().assumptions(), Contains(HasSubstr("inventory")));
  EXPECT_THAT(response.dot(), HasSubstr(R"(part0 [label="part 0, 2 nodes\n\"A\" to \"B\""];)"));
}

TEST(FusionTest, BadRequestsNameTheField) {
  const v1::PartitionRequest request = Sketch("A B:A");
  ExpectInvalid(Partition(With(request, "fusion { max_nodes: -1 }")).status(), "fusion.max_nodes",
                "-1");
  ExpectInvalid(Partition(With(request, "fixed_parts { nodes: 'A' devices: 0 }")).status(),
                "fixed_parts[0].devices", "must be empty");
  ExpectInvalid(Partition(FromText<v1::PartitionRequest>(
                              "fusion {} transformer { layers: 1 hidden_size: 8 ffn_size: 8 "
                              "heads: 1 vocab_size: 8 sequence_length: 8 }"))
                    .status(),
                "graph", "fusion");
  v1::PartitionRequest wordy = request;
  while (wordy.fusion().extra_ops_size() <= 10'000) wordy.mutable_fusion()->add_extra_ops("Add");
  EXPECT_THAT(Partition(wordy).status().message(), HasSubstr("fusion.extra_ops: has over 10000"));
}

TEST(FusionTest, TheOrderOfTheRequestDoesNotMatter) {
  v1::PartitionRequest request = FusionRequest(RandomOperators(300, 10, 4, 1), 12);
  const std::string first = MustPartition(request).SerializeAsString();
  Random random(1);
  random.Shuffle(*request.mutable_graph()->mutable_nodes());
  random.Shuffle(*request.mutable_graph()->mutable_tensors());
  EXPECT_EQ(MustPartition(request).SerializeAsString(), first);
}

TEST(FusionTest, ACancelAtAnyMomentNeverChangesTheAnswer) {
  const v1::PartitionRequest request = FusionRequest(RandomOperators(1000, 10, 4, 1), 12);
  const std::string whole = MustPartition(request).SerializeAsString();
  for (int delay = 0; delay < 25; ++delay) {
    Cancellation cancellation;
    const std::jthread canceller([&] {
      std::this_thread::sleep_for(std::chrono::microseconds(30 * delay * delay));
      cancellation.Cancel();
    });
    const auto response = Partition(request, cancellation);
    EXPECT_TRUE(response.ok() ? response->SerializeAsString() == whole
                              : absl::IsCancelled(response.status()));
  }
}

TEST(FusionTest, DeepAndWideGraphsAreProvenOptimal) {
  for (const Shape shape : {Shape::kChain, Shape::kAlternating, Shape::kFan, Shape::kNestedSkips}) {
    const v1::PartitionResponse response =
        MustPartition(FusionRequest(ShapedOperators(shape, 50'000)));
    EXPECT_EQ(response.lower_bound(), response.cut_bytes()) << static_cast<int>(shape);
  }
}

TEST(FusionTest, TheOrderOfUnitsSurvivesMovesToOnePlace) {
  constexpr int kUnits = 500;
  fusion::UnitOrder order(kUnits);
  Random random(1);
  for (int move = 0; move < 20'000; ++move) {
    const UnitId unit(random.Between(1, kUnits - 1));
    order.Remove(unit);
    order.InsertAfter(random.OneIn(2) ? UnitId(0) : order.Previous(UnitId(0)), unit);
    if (move % 100 != 0) continue;
    int count = 1;
    for (UnitId at = order.Next(order.end()); order.Next(at) != order.end(); at = order.Next(at)) {
      ASSERT_TRUE(order.Before(at, order.Next(at)));
      ++count;
    }
    ASSERT_EQ(count, kUnits);
  }
}

}  // namespace
}  // namespace shardplan
