#pragma once

#include <string>

#include "grpcpp/server_context.h"
#include "grpcpp/support/byte_buffer.h"
#include "grpcpp/support/server_callback.h"
#include "server/backend.h"
#include "server/metrics.h"
#include "server/wire_planner.h"

namespace shardplan::server {

// Serves one method of the Planner service: plans each call on the pool, within the memory budget,
// and records it. A call that is cancelled or expires leaves the queue, or has its planning
// cancelled. An exception from planning fails that call alone.
class UnaryHandler {
 public:
  // `backend` must outlive this, and this its calls.
  UnaryHandler(const std::string& method, WirePlanner planner, Backend& backend);

  // Takes and returns what a raw callback method does.
  grpc::ServerUnaryReactor* Start(grpc::CallbackServerContext* context,
                                  const grpc::ByteBuffer* request, grpc::ByteBuffer* response);

 private:
  class Call;

  std::string method_;
  WirePlanner planner_;
  Backend& backend_;
  MethodMetrics metrics_;
};

}  // namespace shardplan::server
