// Calls a shardplan server. To plan in your own process, use core/planner.h: the answers and the
// refusals are the same.
//
//   const shardplan::client::PlannerClient planner("127.0.0.1:50051");
//   absl::StatusOr<shardplan::v1::PartitionResponse> plan =
//       planner.Partition(request, absl::Seconds(30));
#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "shardplan/v1/autotune.pb.h"
#include "shardplan/v1/partition.pb.h"
#include "shardplan/v1/redistribute.pb.h"

namespace grpc {
class Channel;
}  // namespace grpc

namespace shardplan::client {

struct ClientOptions {
  // Speak TLS. Any of the four settings below implies it.
  bool tls = false;
  // A PEM file of the authorities that may sign the server's certificate. Default: gRPC's list.
  std::string tls_ca;
  // For mutual TLS: PEM files of this caller's certificate chain and its key.
  std::string tls_cert;
  std::string tls_key;
  // The name in the server's certificate. Default: the target's host.
  std::string tls_server_name;

  // A call that ends in UNAVAILABLE is made again within its timeout, after 50 ms, then after twice
  // as long each time. From 1, for no retries, to 5.
  int max_attempts = 5;
  // Spread calls over all the target's addresses that report SERVING. If not, use the first that
  // connects.
  bool round_robin = true;
};

// Thread-safe; copies share their connections. Beside the planner's refusals, which `DetailsOf` in
// core/base/errors.h reads, a call may return UNAVAILABLE or DEADLINE_EXCEEDED. Retrying is safe.
class PlannerClient {
 public:
  // `target` is "HOST:PORT" or any gRPC name, such as "ipv4:10.0.0.1:50051,10.0.0.2:50051".
  // Connects at the first call, past any HTTP proxy that the environment names, and with no limit
  // on a response's size. INVALID_ARGUMENT names an option that is wrong.
  static absl::StatusOr<PlannerClient> Create(const std::string& target,
                                              const ClientOptions& options);

  // With the default options, so in plain text.
  explicit PlannerClient(const std::string& target);

  // For a channel with credentials or options of your own.
  explicit PlannerClient(std::shared_ptr<grpc::Channel> channel);

  absl::StatusOr<v1::PartitionResponse> Partition(const v1::PartitionRequest& request,
                                                  absl::Duration timeout) const;
  absl::StatusOr<v1::RedistributeResponse> Redistribute(const v1::RedistributeRequest& request,
                                                        absl::Duration timeout) const;
  absl::StatusOr<v1::AutoTuneResponse> AutoTune(const v1::AutoTuneRequest& request,
                                                absl::Duration timeout) const;

 private:
  struct Connection;

  std::shared_ptr<Connection> connection_;
};

}  // namespace shardplan::client
