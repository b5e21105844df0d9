#include "server/metrics.h"

#include <cstddef>

namespace shardplan::server {

MethodMetrics::MethodMetrics(prometheus::Registry& registry, const std::string& service,
                             const std::string& method) {
  using Buckets = prometheus::Histogram::BucketBoundaries;
  const auto counter = [&](const char* name, const char* help, prometheus::Labels labels) {
    labels.insert({{"grpc_type", "unary"}, {"grpc_service", service}, {"grpc_method", method}});
    return &prometheus::BuildCounter().Name(name).Help(help).Register(registry).Add(labels);
  };
  const auto histogram = [&](const char* name, const char* help, const Buckets& buckets) {
    return &prometheus::BuildHistogram().Name(name).Help(help).Register(registry).Add(
        {{"grpc_type", "unary"}, {"grpc_service", service}, {"grpc_method", method}}, buckets);
  };
  const Buckets seconds = {0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1,
                           0.25,   0.5,   1,      2.5,   5,    10,    30,   60};
  const Buckets bytes = {1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9};

  started_ = counter("grpc_server_started_total", "Calls received.", {});
  for (const char* code : kCodeNames) {
    handled_by_code_.push_back(counter("grpc_server_handled_total",
                                       "Calls answered, by status code.", {{"grpc_code", code}}));
  }
  for (const char* reason : {kQueueFull, kMemoryBusy}) {
    refused_by_reason_[reason] =
        counter("shardplan_refused_total", "Calls refused for overload.", {{"reason", reason}});
  }
  handling_seconds_ =
      histogram("grpc_server_handling_seconds",
                "Seconds from receiving a call to answering it, waiting included.", seconds);
  wait_seconds_ = histogram("shardplan_queue_wait_seconds",
                            "Seconds from receiving a call to planning it.", seconds);
  request_bytes_ = histogram("shardplan_request_bytes", "The sizes of requests.", bytes);
  response_bytes_ = histogram("shardplan_response_bytes", "The sizes of plans.", bytes);
  gap_ = histogram("shardplan_plan_gap_ratio",
                   "The share of a plan's objective that is above its lower bound.",
                   {0, 0.001, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1});
}

void MethodMetrics::RecordStarted() { started_->Increment(); }

void MethodMetrics::RecordHandled(const CallRecord& call) {
  handled_by_code_[static_cast<size_t>(call.code)]->Increment();
  if (const auto found = refused_by_reason_.find(call.reason); found != refused_by_reason_.end()) {
    found->second->Increment();
  }
  handling_seconds_->Observe(call.seconds);
  if (call.wait_seconds) wait_seconds_->Observe(*call.wait_seconds);
  request_bytes_->Observe(call.request_bytes);
  if (call.code == absl::StatusCode::kOk) response_bytes_->Observe(call.response_bytes);
  if (call.gap) gap_->Observe(*call.gap);
}

}  // namespace shardplan::server
