// Times one request through the library, gRPC, the CLI and the Python client.
#pragma once

#include <functional>
#include <string>

#include "shardplan/v1/autotune.pb.h"
#include "shardplan/v1/partition.pb.h"
#include "shardplan/v1/redistribute.pb.h"

namespace shardplan {

// Registers "Survey/<name>". Its time is the library's. Its counters are the median milliseconds
// through the other interfaces, the peak memory of a new server, and the percentage of the
// objective that is above its lower bound.
void Survey(const std::string& name, std::function<v1::PartitionRequest()> make);
void Survey(const std::string& name, std::function<v1::RedistributeRequest()> make);
void Survey(const std::string& name, std::function<v1::AutoTuneRequest()> make);

}  // namespace shardplan
