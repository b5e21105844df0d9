// What the table and the page both say of AutoTune's answer.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "shardplan/v1/autotune.pb.h"

namespace shardplan::cli {

// "SHARED_MEMORY" gives "shared memory".
std::string EnumWords(std::string_view enumerator);

// Such as "interleaved x4", or "-" without a pipeline.
std::string ScheduleOf(const v1::Parallelism& layout);

// Such as "226,760".
std::string Thousands(double count);

// The trainer's arguments, quoted for a shell and continued with backslashes; or its JSON.
std::vector<std::string> LaunchLines(const v1::Candidate::Launch& launch);

// Such as "decode; limited by cores".
std::string BottleneckOf(const v1::InputPlan& plan);

}  // namespace shardplan::cli
