#pragma once

#include <sys/types.h>

#include <cstdint>
#include <cstdio>
#include <string>
#include <string_view>
#include <vector>

namespace shardplan {

struct Outcome {
  int exit_code = 0;  // 128 plus the signal, if one ended it.
  std::string out;
  std::string err;
};

// A child process. It never outlives this object, or the thread that made it.
class Process {
 public:
  explicit Process(std::vector<std::string> command, std::string_view input = "");
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  // Waits for a line of standard output, and returns it without its end. Empty if none is left.
  std::string ReadLine();

  void Signal(int signal) const;

  // The most memory that it has had resident so far.
  int64_t PeakBytes() const { return StatusBytes("VmHWM:"); }
  int64_t ResidentBytes() const { return StatusBytes("VmRSS:"); }
  // Of all its threads so far.
  double CpuSeconds() const;

  // Waits for the end. The outcome has the output that `ReadLine` has not taken.
  Outcome Wait();

 private:
  int64_t StatusBytes(std::string_view key) const;

  pid_t pid_ = 0;
  std::FILE* out_ = nullptr;
  std::FILE* err_ = nullptr;
};

}  // namespace shardplan
