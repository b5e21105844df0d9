#pragma once

#include <string>

#include "shardplan/v1/partition.pb.h"

namespace shardplan::cli {

// A plan for people: a table of its parts, then how good it is and where it came from.
std::string PartitionReport(const v1::PartitionRequest& request, const v1::PartitionResponse& plan);

}  // namespace shardplan::cli
