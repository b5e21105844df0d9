// The workloads of PipeDream (Narayanan et al., SOSP 2019) and Piper (Tarnawski et al., NeurIPS
// 2021) as graphs with profiles for devices of kind "gpu".
#pragma once

#include <map>
#include <string>

#include "google/protobuf/struct.pb.h"
#include "shardplan/v1/partition.pb.h"

namespace shardplan {

struct PipeDreamFile {
  v1::Graph graph;
  std::map<std::string, int> stages;  // By node, if the file is the optimiser's output.
};

// Like PipeDream's optimiser, it leaves out inputs and the tuple selections that nothing reads.
PipeDreamFile ReadPipeDreamFile(const std::string& path);

// Without tensor parallelism. Parameters have 16 bits.
v1::Graph FromPiperFile(const google::protobuf::Struct& workload);

}  // namespace shardplan
