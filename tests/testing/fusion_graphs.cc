#include "tests/testing/fusion_graphs.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "tests/testing/graphs.h"
#include "tests/testing/random.h"

namespace shardplan {

v1::Node& AddOperator(v1::Graph& graph, const std::string& name, const std::string& op,
                      const std::vector<std::string>& after, int64_t output_bytes) {
  v1::Node& node = AddProfiled(graph, name, 0, after, output_bytes);
  node.clear_profiles();
  node.set_op(op);
  return node;
}

v1::Graph RandomOperators(int nodes, int reach, int other_in, uint64_t seed) {
  Random random(seed);
  v1::Graph graph;
  const auto any_bytes = [&] { return random.Pick({0, 1, 2, 3, 5, 8, 8, 20, 50}); };
  for (int index = 0; index < nodes; ++index) {
    const int earlier = graph.tensors_size();
    const char* op = random.OneIn(other_in) ? kOtherOp : kFusableOp;
    v1::Node& node = AddOperator(graph, absl::StrCat("n", index), op, {}, any_bytes());
    for (int inputs = random.Pick({0, 1, 1, 1, 2, 2, 2, 3}); inputs > 0 && earlier > 0; --inputs) {
      const int tensor = random.Between(std::max(0, earlier - reach), earlier - 1);
      node.add_inputs(graph.tensors(tensor).name());
    }
    if (!random.OneIn(6)) continue;
    v1::Tensor& second = *graph.add_tensors();
    second.set_name(node.name() + ".second");
    second.set_bytes(any_bytes());
    node.add_outputs(second.name());
  }
  return graph;
}

v1::Graph ShapedOperators(Shape shape, int nodes) {
  Random random(1);
  v1::Graph graph;
  const auto add = [&](const char* op, const std::vector<std::string>& after) {
    return AddOperator(graph, absl::StrCat("n", graph.nodes_size()), op, after,
                       int64_t{1024} * random.Between(1, 64))
        .name();
  };
  std::string last = add(kFusableOp, {});
  std::vector<std::string> kept;
  while (graph.nodes_size() + std::ssize(kept) * (shape == Shape::kNestedSkips ? 2 : 0) < nodes) {
    switch (shape) {
      case Shape::kChain:
        last = add(kFusableOp, {last});
        break;
      case Shape::kAlternating:
        last = add(kFusableOp, {add(kFusableOp, {add(kOtherOp, {last}), last})});
        break;
      case Shape::kFan:
        kept.push_back(add(kOtherOp, {add(kFusableOp, {last, add(kOtherOp, {})})}));
        break;
      case Shape::kNestedSkips:
        kept.push_back(last = add(kFusableOp, {add(kOtherOp, {last})}));
        break;
    }
  }
  if (shape == Shape::kFan) add(kFusableOp, kept);
  for (; shape == Shape::kNestedSkips && !kept.empty(); kept.pop_back()) {
    last = add(kFusableOp, {add(kOtherOp, {last}), kept.back()});
  }
  return graph;
}

v1::PartitionRequest FusionRequest(v1::Graph graph, int max_nodes) {
  v1::PartitionRequest request;
  *request.mutable_graph() = std::move(graph);
  request.mutable_inference();
  request.mutable_fusion()->set_max_nodes(max_nodes);
  return request;
}

}  // namespace shardplan
