// Which operators may fuse.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "core/base/cancellation.h"
#include "core/base/index.h"
#include "core/model/graph.h"
#include "shardplan/v1/partition.pb.h"

namespace shardplan::fusion {

// "aten.add", "aten::add" and "torch.ops.aten.add" are one name, as are "Add" and "onnx::Add". A
// listed ATen name also stands for its in-place form and its overloads, such as "aten.add_.Tensor".
// Overloads differ only where the list and the graph both give one.
class FusableOperators {
 public:
  explicit FusableOperators(const v1::Fusion& goal);

  bool Contains(std::string_view op) const;

 private:
  absl::flat_hash_set<std::string> listed_;
  absl::flat_hash_set<std::string> excluded_;
};

// Appends to `assumptions` the listed names that match no node, and that none is fusable if so.
absl::StatusOr<Table<NodeId, bool>> FindFusableNodes(const Graph& graph, const v1::Fusion& goal,
                                                     std::vector<std::string>& assumptions,
                                                     const Cancellation& cancellation);

}  // namespace shardplan::fusion
