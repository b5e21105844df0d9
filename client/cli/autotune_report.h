#pragma once

#include <string>

#include "shardplan/v1/autotune.pb.h"

namespace shardplan::cli {

// For people: a table of the candidates, the first one in detail with its launch settings, and each
// host's input plan.
std::string AutoTuneReport(const v1::AutoTuneRequest& request,
                           const v1::AutoTuneResponse& response);

}  // namespace shardplan::cli
