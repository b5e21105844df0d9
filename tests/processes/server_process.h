#pragma once

#include <string>

#include "tests/processes/process.h"

namespace shardplan {

// shardplan-server on free loopback ports, ready for calls.
class ServerProcess {
 public:
  ServerProcess();

  const std::string& address() const { return address_; }
  const std::string& metrics_address() const { return metrics_address_; }

  int64_t PeakBytes() const { return process_.PeakBytes(); }

  // The HTTP response to GET /metrics.
  std::string Scrape() const;

  // Leaves its ports open, with nothing answering.
  void Freeze() const;

  Outcome Stop(int signal);

 private:
  Process process_;
  std::string address_;
  std::string metrics_address_;
};

}  // namespace shardplan
