#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "server/options.h"

namespace shardplan::server {

// The Planner service with health and reflection on one port, its metrics on another, and
// optionally health alone on a third.
class Server {
 public:
  // Fails, in one line for the operator, if it cannot have its ports to itself or use its files.
  static absl::StatusOr<std::unique_ptr<Server>> Start(const ServerOptions& options);

  // Reports NOT_SERVING, refuses new calls, and gives accepted ones `drain_timeout` to finish.
  ~Server();

  // Tells callers that watch its health to go elsewhere. Calls are still served.
  void ReportNotServing();

  // With the ports that were bound.
  const ServerOptions& options() const { return options_; }

 private:
  struct Components;

  explicit Server(ServerOptions options);
  absl::Status ServeMetrics();
  absl::Status ServeHealth();
  absl::Status ServeGrpc();

  ServerOptions options_;
  std::unique_ptr<Components> components_;
};

}  // namespace shardplan::server
