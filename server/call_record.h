#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace shardplan::server {

// What metrics and the log learn of a call. None of it is the caller's text.
struct CallRecord {
  std::string_view method;
  std::string peer;
  absl::StatusCode code = absl::StatusCode::kOk;
  std::string reason;  // Of its ErrorInfo.
  int64_t request_bytes = 0;
  int64_t response_bytes = 0;
  double seconds = 0;
  std::optional<double> wait_seconds;  // Unless it never ran.
  std::optional<double> gap;           // If its plan has a lower bound.
};

// The server's own reasons for UNAVAILABLE.
inline constexpr char kQueueFull[] = "QUEUE_FULL";
inline constexpr char kMemoryBusy[] = "MEMORY_BUSY";

// By status code, as Go spells them.
inline constexpr const char* kCodeNames[] = {
    "OK",       "Canceled",       "Unknown",          "InvalidArgument",   "DeadlineExceeded",
    "NotFound", "AlreadyExists",  "PermissionDenied", "ResourceExhausted", "FailedPrecondition",
    "Aborted",  "OutOfRange",     "Unimplemented",    "Internal",          "Unavailable",
    "DataLoss", "Unauthenticated"};

}  // namespace shardplan::server
