#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace shardplan::cli {

// A file, or standard input for "-", decompressed if it is gzip. Errors do not name it.
absl::StatusOr<std::string> ReadFile(const std::string& path);

// Whether the name ends in this lower-case extension, in any case, with or without ".gz".
bool HasExtension(const std::string& path, std::string_view extension);

// `status` with the file's name before its message.
absl::Status InFile(const std::string& path, const absl::Status& status);

absl::Status WriteFile(const std::string& path, std::string_view contents);

}  // namespace shardplan::cli
