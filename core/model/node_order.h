#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "core/model/listed_graph.h"
#include "shardplan/v1/model.pb.h"

namespace shardplan {

// A topological order with few tensors alive at any point, which does not depend on how the request
// lists the nodes. It follows the longest path; what feeds that path comes just before its first
// use, and a dead end just after its last input. INVALID_ARGUMENT names a cycle.
absl::StatusOr<std::vector<ListedNode>> OrderNodes(const v1::Graph& proto, const ListedGraph& graph,
                                                   const Cancellation& cancellation);

}  // namespace shardplan
