#pragma once

#include <map>
#include <string>
#include <vector>

#include "prometheus/counter.h"
#include "prometheus/histogram.h"
#include "prometheus/registry.h"
#include "server/call_record.h"

namespace shardplan::server {

// One unary method's series, under go-grpc-middleware's names where it has one, so that existing
// dashboards work. All exist from the start, at zero, so that rates see the first event.
// Thread-safe.
class MethodMetrics {
 public:
  // `registry` must outlive this.
  MethodMetrics(prometheus::Registry& registry, const std::string& service,
                const std::string& method);

  void RecordStarted();
  void RecordHandled(const CallRecord& call);

 private:
  prometheus::Counter* started_;
  std::vector<prometheus::Counter*> handled_by_code_;
  std::map<std::string, prometheus::Counter*> refused_by_reason_;
  prometheus::Histogram* handling_seconds_;
  prometheus::Histogram* wait_seconds_;
  prometheus::Histogram* request_bytes_;
  prometheus::Histogram* response_bytes_;
  prometheus::Histogram* gap_;
};

}  // namespace shardplan::server
