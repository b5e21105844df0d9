#include "core/partition/variants.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "core/base/errors.h"
#include "shardplan/v1/partition.pb.h"

namespace shardplan {
namespace {

constexpr int kMaxVariants = 64;

// Moves an error about `graph` to the variant that it is really about.
absl::Status AtField(const absl::Status& status, const std::string& field) {
  ErrorDetails details = DetailsOf(status);
  std::string_view message = status.message();
  if (!details.field.starts_with("graph") || !absl::ConsumePrefix(&message, "graph")) return status;
  details.field.replace(0, std::string_view("graph").size(), field);
  return WithDetails(absl::Status(status.code(), absl::StrCat(field, message)), details);
}

// Numbering follows structure and names, so graphs that are alike have the same indices.
absl::Status CheckAlike(const Graph& graph, const Graph& variant) {
  if (variant.nodes.size() != graph.nodes.size()) {
    return InvalidField("graph.nodes", absl::StrCat("has ", variant.nodes.size(),
                                                    " nodes, but graph has ", graph.nodes.size()));
  }
  const auto same_tensor = [&](TensorId a, TensorId b) {
    return a == b && graph.tensors[a].name == variant.tensors[b].name;
  };
  for (const NodeId id : graph.nodes.ids()) {
    const Node& node = variant.nodes[id];
    if (node.name != graph.nodes[id].name || node.source->op() != graph.nodes[id].source->op() ||
        !std::ranges::equal(graph.inputs[id], variant.inputs[id], same_tensor) ||
        !std::ranges::equal(graph.outputs[id], variant.outputs[id], same_tensor)) {
      return InvalidField(absl::StrCat("graph.nodes[", node.position, "]"),
                          absl::StrCat(Quoted(node.name),
                                       " differs from graph in its name, op, inputs or outputs, or "
                                       "in its neighbours'; a variant may differ only in sizes"));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Variant> ReadVariant(const v1::Graph& proto, const Problem& problem,
                                    const Cancellation& cancellation) {
  Variant variant;
  ABSL_ASSIGN_OR_RETURN(variant.graph, ReadGraph(proto, cancellation));
  ABSL_RETURN_IF_ERROR(CheckAlike(problem.graph, variant.graph));
  ABSL_ASSIGN_OR_RETURN(variant.costs, PriceOnEachProcessor(problem, variant.graph, cancellation));
  return variant;
}

}  // namespace

absl::Status ReadVariants(const v1::PartitionRequest& request, Problem& problem,
                          const Cancellation& cancellation) {
  if (request.variants_size() > kMaxVariants) {
    return LimitExceeded("variants", absl::StrCat("has over ", kMaxVariants, " graphs"));
  }
  for (int index = 0; index < request.variants_size(); ++index) {
    absl::StatusOr<Variant> variant = ReadVariant(request.variants(index), problem, cancellation);
    if (!variant.ok()) return AtField(variant.status(), absl::StrCat("variants[", index, "]"));
    for (const ProcessorId processor : problem.costs.ids()) {
      for (const NodeId node : problem.graph.nodes.ids()) {
        if (!variant->costs[processor][node].supported) problem.costs[processor][node] = {};
      }
    }
    problem.variants.push_back(*std::move(variant));
  }
  return absl::OkStatus();
}

}  // namespace shardplan
