#include "client/planner_client.h"

#include <fstream>
#include <limits>
#include <sstream>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "client/status.h"
#include "core/base/checks.h"
#include "core/base/errors.h"
#include "grpcpp/create_channel.h"
#include "grpcpp/security/credentials.h"
#include "grpcpp/support/channel_arguments.h"
#include "shardplan/v1/planner.grpc.pb.h"

namespace shardplan::client {
namespace {

using Stub = v1::Planner::Stub;

constexpr int kMaxAttempts = 5;  // gRPC makes no more.

// A server that is closing its connections may cancel a call that it has not yet accepted.
constexpr char kRetries[] = R"("methodConfig": [{
  "name": [{"service": "shardplan.v1.Planner"}],
  "retryPolicy": {"maxAttempts": %d, "retryableStatusCodes": ["UNAVAILABLE", "CANCELLED"],
                  "initialBackoff": "0.05s", "backoffMultiplier": 2, "maxBackoff": "1s"}}])";
constexpr char kRoundRobin[] = R"(
  "loadBalancingConfig": [{"round_robin": {}}], "healthCheckConfig": {"serviceName": ""})";

std::string ServiceConfig(const ClientOptions& options) {
  std::vector<std::string> fields;
  if (options.max_attempts > 1) fields.push_back(absl::StrFormat(kRetries, options.max_attempts));
  if (options.round_robin) fields.emplace_back(kRoundRobin);
  return absl::StrCat("{", absl::StrJoin(fields, ","), "}");
}

// Leaves `text` empty if there is no path.
absl::Status ReadPem(std::string_view option, const std::string& path, std::string& text) {
  if (path.empty()) return absl::OkStatus();
  std::ostringstream contents;
  contents << std::ifstream(path).rdbuf();
  text = std::move(contents).str();
  if (absl::StrContains(text, "-----BEGIN ")) return absl::OkStatus();
  return InvalidField(option, absl::StrCat(Quoted(path), " is not a PEM file that can be read"));
}

absl::StatusOr<std::shared_ptr<grpc::ChannelCredentials>> Credentials(
    const ClientOptions& options) {
  if (options.tls_cert.empty() != options.tls_key.empty()) {
    return InvalidField(options.tls_cert.empty() ? "tls_cert" : "tls_key",
                        "is required, as mutual TLS takes a certificate and its key");
  }
  if (!options.tls && options.tls_ca.empty() && options.tls_cert.empty() &&
      options.tls_server_name.empty()) {
    return grpc::InsecureChannelCredentials();
  }
  grpc::SslCredentialsOptions pems;
  ABSL_RETURN_IF_ERROR(ReadPem("tls_ca", options.tls_ca, pems.pem_root_certs));
  ABSL_RETURN_IF_ERROR(ReadPem("tls_cert", options.tls_cert, pems.pem_cert_chain));
  ABSL_RETURN_IF_ERROR(ReadPem("tls_key", options.tls_key, pems.pem_private_key));
  return grpc::SslCredentials(pems);
}

grpc::ChannelArguments Arguments(const ClientOptions& options) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetServiceConfigJSON(ServiceConfig(options));
  // By default a request over 256 KiB is never retried, and a lost server is left for two minutes.
  arguments.SetInt(GRPC_ARG_PER_RPC_RETRY_BUFFER_SIZE, std::numeric_limits<int>::max());
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 5000);
  if (!options.tls_server_name.empty()) {
    arguments.SetString(GRPC_ARG_DEFAULT_AUTHORITY, options.tls_server_name);
  }
  return arguments;
}

template <typename Request, typename Response>
absl::StatusOr<Response> Call(Stub& stub,
                              grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&,
                                                           Response*),
                              const Request& request, absl::Duration timeout) {
  grpc::ClientContext context;
  context.set_deadline(absl::ToChronoTime(absl::Now() + timeout));
  Response response;
  ABSL_RETURN_IF_ERROR(FromGrpcStatus((stub.*method)(&context, request, &response)));
  return response;
}

}  // namespace

// Keeps gRPC's headers out of the callers' builds.
struct PlannerClient::Connection {
  Stub stub;
};

absl::StatusOr<PlannerClient> PlannerClient::Create(const std::string& target,
                                                    const ClientOptions& options) {
  ABSL_RETURN_IF_ERROR(CheckRange("max_attempts", options.max_attempts, 1, kMaxAttempts));
  ABSL_ASSIGN_OR_RETURN(const auto credentials, Credentials(options));
  return PlannerClient(grpc::CreateCustomChannel(target, credentials, Arguments(options)));
}

PlannerClient::PlannerClient(const std::string& target) : PlannerClient(*Create(target, {})) {}

PlannerClient::PlannerClient(std::shared_ptr<grpc::Channel> channel)
    : connection_(new Connection{Stub(std::move(channel))}) {}

absl::StatusOr<v1::PartitionResponse> PlannerClient::Partition(const v1::PartitionRequest& request,
                                                               absl::Duration timeout) const {
  return Call(connection_->stub, &Stub::Partition, request, timeout);
}

absl::StatusOr<v1::RedistributeResponse> PlannerClient::Redistribute(
    const v1::RedistributeRequest& request, absl::Duration timeout) const {
  return Call(connection_->stub, &Stub::Redistribute, request, timeout);
}

absl::StatusOr<v1::AutoTuneResponse> PlannerClient::AutoTune(const v1::AutoTuneRequest& request,
                                                             absl::Duration timeout) const {
  return Call(connection_->stub, &Stub::AutoTune, request, timeout);
}

}  // namespace shardplan::client
