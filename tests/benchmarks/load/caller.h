#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <string>

#include "absl/status/status.h"
#include "tests/benchmarks/load/workloads.h"

namespace grpc {
class Channel;
}  // namespace grpc

namespace shardplan::load {

// Makes calls on a connection of its own, with no retries and without waiting for their answers.
class Caller {
 public:
  // Runs for one call at a time.
  using Done = std::function<void(absl::StatusCode, double seconds)>;

  explicit Caller(const std::string& address);
  ~Caller() { WaitForFewerThan(1); }

  // No two requests are the same bytes. `workload` must outlive the call. Returns what cancels it.
  std::function<void()> Start(const Workload& workload, Done done, double timeout_seconds = 60);

  void WaitForFewerThan(int calls);

 private:
  std::shared_ptr<grpc::Channel> channel_;
  std::mutex mutex_;
  std::condition_variable answered_;
  int in_flight_ = 0;
  uint32_t serial_ = 0;
};

}  // namespace shardplan::load
