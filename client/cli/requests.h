// Requests from the command line. For Partition and AutoTune the file is a request, an ONNX model,
// a Hugging Face config.json or a Graph, and options add to it or override it.
#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "client/cli/options.h"
#include "shardplan/v1/autotune.pb.h"
#include "shardplan/v1/partition.pb.h"
#include "shardplan/v1/redistribute.pb.h"

namespace shardplan::cli {

// Each adds to `assumptions` the defaults that it applies and the planner cannot know of.
absl::Status ReadRequest(const Invocation& invocation, v1::PartitionRequest& request,
                         std::vector<std::string>& assumptions);
absl::Status ReadRequest(const Invocation& invocation, v1::AutoTuneRequest& request,
                         std::vector<std::string>& assumptions);
absl::Status ReadRequest(const Invocation& invocation, v1::RedistributeRequest& request,
                         std::vector<std::string>& assumptions);

}  // namespace shardplan::cli
