#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tests/processes/process.h"

namespace shardplan {

// shardplan-server on free loopback ports, ready for calls.
class ServerProcess {
 public:
  ServerProcess() : ServerProcess(std::vector<std::string>()) {}
  // The flags come after its own, so they may name other addresses.
  explicit ServerProcess(const std::vector<std::string>& flags);

  const std::string& address() const { return address_; }
  const std::string& metrics_address() const { return metrics_address_; }

  Process& process() { return process_; }
  int64_t PeakBytes() const { return process_.PeakBytes(); }

  // The HTTP response to GET /metrics.
  std::string Scrape() const;
  // The sum of the series that start with this text, of which there must be one.
  double Metric(std::string_view start) const;

  // Leaves its ports open, with nothing answering.
  void Freeze() const;

  Outcome Stop(int signal);

 private:
  Process process_;
  std::string address_;
  std::string metrics_address_;
};

}  // namespace shardplan
