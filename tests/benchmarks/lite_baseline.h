#pragma once

#include "shardplan/v1/partition.pb.h"

namespace shardplan {

// The parts that the rules of MindSpore Lite's subgraph split (2.2.0) give: by output, then by
// middle. Each has one of three devices: 0 for the main graph, 1 for a major side, 2 for a minor.
google::protobuf::RepeatedPtrField<v1::Part> LiteParts(const v1::Graph& graph);

}  // namespace shardplan
