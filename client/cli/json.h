#pragma once

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "google/protobuf/message.h"

namespace shardplan::cli {

// Reads Protocol Buffers' JSON, with snake_case or camelCase names, and enum values in either
// case. An unknown field or enum value is INVALID_ARGUMENT, with its place.
absl::Status ParseJson(std::string_view text, google::protobuf::Message& message);

// `refusal`, or a plainer one if `text` is a sound file for another command or option.
absl::Status ExplainMixUp(std::string_view text, absl::Status refusal);

// `ParseJson` on a file, or on standard input for "-". Errors name the file.
absl::Status ReadJson(const std::string& path, google::protobuf::Message& message);

// Without its zeros, an edge from part 0 has no `from_part`.
enum class Zeros { kPrinted, kLeftOut };

// Indented, with the names that the protos use.
absl::StatusOr<std::string> ToJson(const google::protobuf::Message& message,
                                   Zeros zeros = Zeros::kPrinted);

}  // namespace shardplan::cli
