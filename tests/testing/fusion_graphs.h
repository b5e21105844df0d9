// Graphs for the fusion goal, listed in a topological order.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "shardplan/v1/partition.pb.h"

namespace shardplan {

inline constexpr char kFusableOp[] = "aten.add";
inline constexpr char kOtherOp[] = "aten.linear";

// Adds a node that reads the outputs of the nodes named, and writes "<name>.out".
v1::Node& AddOperator(v1::Graph& graph, const std::string& name, const std::string& op,
                      const std::vector<std::string>& after, int64_t output_bytes);

// Each node reads up to three of the last `reach` tensors. Some write two, and one in `other_in`
// cannot fuse.
v1::Graph RandomOperators(int nodes, int reach, int other_in, uint64_t seed);

// Shapes on which a search for cycles may take quadratic time.
enum class Shape : uint8_t {
  kChain,        // Of fusable nodes.
  kAlternating,  // Fusable pairs between other nodes, each pair also feeding the next.
  kFan,          // Branches that read one tensor and join, with other nodes on both sides.
  kNestedSkips,  // As in a U-Net.
};
v1::Graph ShapedOperators(Shape shape, int nodes);

// For inference.
v1::PartitionRequest FusionRequest(v1::Graph graph, int max_nodes = 0);

}  // namespace shardplan
