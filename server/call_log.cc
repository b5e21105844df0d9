#include "server/call_log.h"

#include <poll.h>
#include <unistd.h>

#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"

namespace shardplan::server {

void CallLog::Write(const CallRecord& call) {
  std::string line = absl::StrCat(
      "time=", absl::FormatTime("%Y-%m-%d%ET%H:%M:%E3SZ", absl::Now(), absl::UTCTimeZone()),
      " method=", call.method, " code=", kCodeNames[static_cast<int>(call.code)]);
  if (!call.reason.empty()) absl::StrAppend(&line, " reason=", call.reason);
  absl::StrAppendFormat(&line, " ms=%.3f", 1e3 * call.seconds);
  if (call.wait_seconds) absl::StrAppendFormat(&line, " wait_ms=%.3f", 1e3 * *call.wait_seconds);
  if (call.gap) absl::StrAppendFormat(&line, " gap=%.4f", *call.gap);
  absl::StrAppend(&line, " request_bytes=", call.request_bytes,
                  " response_bytes=", call.response_bytes, " peer=", call.peer, "\n");

  // A pipe that is ready has room for a whole line.
  const std::lock_guard lock(mutex_);
  pollfd ready = {.fd = descriptor_, .events = POLLOUT, .revents = 0};
  if (poll(&ready, 1, 0) != 1 || write(descriptor_, line.data(), line.size()) < 0) ++dropped_lines_;
}

}  // namespace shardplan::server
