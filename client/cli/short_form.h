// One tensor's RedistributeRequest from a few options, so that trying it takes no file:
//
//   --shape 8192,1024 --mesh dp=4,tp=8 --from dp+tp,_ --to _,tp
#pragma once

#include <string>

#include "absl/status/status.h"
#include "client/cli/options.h"
#include "shardplan/v1/redistribute.pb.h"

namespace shardplan::cli {

// Only the options' syntax is checked.
absl::Status ReadShortForm(const Options& options, v1::RedistributeRequest& request);

// A layout as --from and --to spell it.
std::string SpellLayout(const v1::Layout& layout);

}  // namespace shardplan::cli
