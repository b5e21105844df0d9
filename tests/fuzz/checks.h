// What must hold of the answer to any input. Each function takes a serialised message, reports
// faults as GoogleTest failures, and returns whether the answer was a plan. Once `cancellation`
// is set, it checks only that the running call ends cleanly.
#pragma once

#include <string_view>

#include "core/base/cancellation.h"

namespace shardplan::fuzz {

bool CheckPartition(std::string_view bytes, const Cancellation& cancellation);
bool CheckRedistribute(std::string_view bytes, const Cancellation& cancellation);
bool CheckAutoTune(std::string_view bytes, const Cancellation& cancellation);
bool CheckOnnx(std::string_view bytes, const Cancellation& cancellation);

}  // namespace shardplan::fuzz
