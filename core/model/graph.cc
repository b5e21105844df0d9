#include "core/model/graph.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "core/base/sort_unique.h"
#include "core/model/listed_graph.h"
#include "core/model/node_order.h"

namespace shardplan {
namespace {

bool ProfileHasBackward(const v1::Node& node) {
  return std::ranges::any_of(node.profiles(),
                             [](const auto& entry) { return entry.second.backward_seconds() > 0; });
}

// Renumbers nodes and tensors, and derives what follows from each node's inputs.
class GraphBuilder {
 public:
  GraphBuilder(const v1::Graph& proto, const ListedGraph& listed)
      : proto_(proto), listed_(listed), tensor_ids_(listed.tensors.size()) {
    graph_.nodes.Reserve(proto.nodes_size());
    graph_.tensors.Reserve(listed.tensors.size());
  }

  void Add(ListedNode listed_id) {
    const NodeId id(graph_.nodes.size());
    Node node;
    node.source = &proto_.nodes(listed_id.value());
    node.name = node.source->name();
    node.position = listed_id.value();
    node.module = graph_.modules.Add(node.source->module());
    node.layer = graph_.modules.layer(node.module);
    for (const ListedTensor listed : listed_.inputs[listed_id]) {
      const TensorId input = Renumber(listed);
      graph_.inputs.Add(input);
      node.has_backward |= graph_.tensors[input].has_gradient;
    }
    graph_.inputs.Close();
    node.has_backward = node.has_backward || ProfileHasBackward(*node.source);

    const bool is_view = node.source->view() && !graph_.inputs[id].empty();
    for (const ListedTensor listed : listed_.outputs[listed_id]) {
      const TensorId output = Renumber(listed);
      graph_.outputs.Add(output);
      Tensor& tensor = graph_.tensors[output];
      tensor.writer = id;
      tensor.has_gradient = node.has_backward && tensor.dtype.floating;
      if (is_view) tensor.storage = graph_.tensors[graph_.inputs[id][0]].storage;
    }
    graph_.outputs.Close();
    if (node.has_backward) {
      node.saved_extra_bytes = static_cast<double>(node.source->saved_extra_bytes());
      for (const ListedTensor listed : listed_.saved[listed_id]) graph_.saved.Add(Renumber(listed));
    }
    graph_.saved.Close();
    AddWeights(id);
    graph_.nodes.Add(node);
  }

  Graph Finish() && {
    graph_.readers = graph_.inputs.Inverted(graph_.tensors.size());
    if (std::ranges::none_of(graph_.nodes, [](const Node& node) { return node.layer.valid(); })) {
      for (const NodeId node : graph_.nodes.ids()) graph_.nodes[node].layer = ModuleTree::kRoot;
    }
    return std::move(graph_);
  }

 private:
  TensorId Renumber(ListedTensor listed) {
    TensorId& id = tensor_ids_[listed];
    if (!id.valid()) {
      id = graph_.tensors.Add(listed_.tensors[listed]);
      Tensor& tensor = graph_.tensors[id];
      tensor.storage = id;
      tensor.has_gradient = tensor.kind == TensorKind::kParameter;
    }
    return id;
  }

  void AddWeights(NodeId node) {
    scratch_.clear();
    for (const TensorId input : graph_.inputs[node]) {
      const TensorId storage = graph_.tensors[input].storage;
      if (graph_.tensors[storage].is_weight()) scratch_.push_back(storage);
    }
    SortUnique(scratch_);
    for (const TensorId weight : scratch_) graph_.weights.Add(weight);
    graph_.weights.Close();
  }

  const v1::Graph& proto_;
  const ListedGraph& listed_;
  Table<ListedTensor, TensorId> tensor_ids_;
  std::vector<TensorId> scratch_;
  Graph graph_;
};

}  // namespace

absl::StatusOr<Graph> ReadGraph(const v1::Graph& proto, const Cancellation& cancellation) {
  ABSL_ASSIGN_OR_RETURN(const ListedGraph listed, ResolveNames(proto, cancellation));
  ABSL_ASSIGN_OR_RETURN(const std::vector<ListedNode> order,
                        OrderNodes(proto, listed, cancellation));
  GraphBuilder builder(proto, listed);
  for (const ListedNode node : order) {
    if (cancellation.cancelled()) return absl::CancelledError();
    builder.Add(node);
  }
  return std::move(builder).Finish();
}

}  // namespace shardplan
