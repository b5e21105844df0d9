#pragma once

#include <optional>

#include "shardplan/v1/partition.pb.h"

namespace shardplan {

// The parts that the rules of Glow's heterogeneous partitioner (May 2024) give for like devices of
// `capacity` bytes, sharing devices wherever its rule allows. Null if a node alone does not fit.
std::optional<google::protobuf::RepeatedPtrField<v1::Part>> GlowParts(const v1::Graph& graph,
                                                                      double capacity);

}  // namespace shardplan
