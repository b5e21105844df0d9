#pragma once

#include <string>
#include <string_view>

#include "shardplan/v1/autotune.pb.h"

namespace shardplan::cli {

// A web page that compares the candidates' layouts, steps and memory, with each one's stages and
// launch settings, and then the input plans.
std::string AutoTunePage(std::string_view title, const v1::AutoTuneRequest& request,
                         const v1::AutoTuneResponse& response);

}  // namespace shardplan::cli
