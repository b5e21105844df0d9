#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>

#include "server/call_record.h"

namespace shardplan::server {

// Writes a line of logfmt for each call. A reader that falls behind loses lines; it never holds up
// a call. Thread-safe.
class CallLog {
 public:
  explicit CallLog(int descriptor) : descriptor_(descriptor) {}

  void Write(const CallRecord& call);

  int64_t dropped_lines() const { return dropped_lines_; }

 private:
  const int descriptor_;
  std::mutex mutex_;
  std::atomic<int64_t> dropped_lines_ = 0;
};

}  // namespace shardplan::server
