// Which operators may fuse.
#pragma once

#include <string>
#include <string_view>

#include "absl/container/flat_hash_set.h"
#include "shardplan/v1/partition.pb.h"

namespace shardplan::fusion {

// "aten.add", "aten::add" and "torch.ops.aten.add" are one name, as are "Add" and "onnx::Add". A
// listed ATen name also stands for its in-place form and its overloads, such as "aten.add_.Tensor".
class FusableOperators {
 public:
  explicit FusableOperators(const v1::Fusion& goal);

  bool Contains(std::string_view op) const;

 private:
  absl::flat_hash_set<std::string> listed_;
  absl::flat_hash_set<std::string> excluded_;
};

}  // namespace shardplan::fusion
