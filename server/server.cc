#include "server/server.h"

#include <unistd.h>

#include <chrono>
#include <exception>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/log/globals.h"
#include "absl/memory/memory.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "grpcpp/generic/callback_generic_service.h"
#include "grpcpp/health_check_service_interface.h"
#include "grpcpp/resource_quota.h"
#include "grpcpp/server.h"
#include "grpcpp/server_builder.h"
#include "prometheus/exposer.h"
#include "server/backend.h"
#include "server/gauges.h"
#include "server/planner_service.h"
#include "server/reflection.h"
#include "server/tls.h"

namespace shardplan::server {
namespace {

// Callers look a name up again only when they reconnect, so this is how they find new replicas.
// Calls under way carry on.
constexpr int kConnectionAgeMs = 5 * 60 * 1000;
// Frees the calls and responses of a caller that has vanished.
constexpr int kKeepaliveMs = 60 * 1000;
constexpr int kLeastCallersPingIntervalMs = 5 * 1000;

absl::Status CannotListen(std::string_view purpose, const Address& address) {
  return absl::UnavailableError(
      absl::StrCat("cannot listen for ", purpose, " on ", ToString(address),
                   ": the port is in use or not permitted, or the host is not this machine"));
}

// Writes the port that it bound into `address`.
absl::StatusOr<std::unique_ptr<grpc::Server>> Listen(
    grpc::ServerBuilder& builder, std::shared_ptr<grpc::ServerCredentials> credentials,
    std::string_view purpose, Address& address) {
  int port = 0;
  builder.AddListeningPort(ToString(address), std::move(credentials), &port);
  // By default a second server would silently share a busy port.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  // gRPC would report a busy port too, as a screenful of nested errors.
  const absl::ScopedStderrThreshold quiet(absl::LogSeverityAtLeast::kFatal);
  std::unique_ptr<grpc::Server> server = builder.BuildAndStart();
  if (server == nullptr) return CannotListen(purpose, address);
  address.port = port;
  server->GetHealthCheckService()->SetServingStatus(v1::Planner::service_full_name(), true);
  return server;
}

}  // namespace

// Each may use those above it.
struct Server::Components {
  explicit Components(const Limits& limits) : backend(limits, STDERR_FILENO) {}

  Backend backend;
  PlannerService planner{backend};
  std::vector<std::unique_ptr<grpc::Service>> reflection = MakeReflectionServices();
  grpc::CallbackGenericService no_methods;
  std::shared_ptr<prometheus::Collectable> gauges = MakeGauges(backend);
  std::optional<prometheus::Exposer> exposer;
  std::unique_ptr<grpc::Server> health_server;
  std::unique_ptr<grpc::Server> grpc_server;
};

absl::StatusOr<std::unique_ptr<Server>> Server::Start(const ServerOptions& options) {
  auto server = absl::WrapUnique(new Server(options));
  grpc::EnableDefaultHealthCheckService(true);
  // The Planner last, so that a server that fails to start has accepted no call.
  ABSL_RETURN_IF_ERROR(server->ServeMetrics());
  ABSL_RETURN_IF_ERROR(server->ServeHealth());
  ABSL_RETURN_IF_ERROR(server->ServeGrpc());
  return server;
}

Server::Server(ServerOptions options)
    : options_(std::move(options)), components_(std::make_unique<Components>(Limits(options_))) {}

Server::~Server() {
  using Clock = std::chrono::system_clock;
  ReportNotServing();
  if (components_->grpc_server != nullptr) {
    components_->grpc_server->Shutdown(
        Clock::now() + std::chrono::duration_cast<Clock::duration>(options_.drain_timeout));
  }
  if (components_->health_server != nullptr) components_->health_server->Shutdown(Clock::now());
}

void Server::ReportNotServing() {
  for (grpc::Server* server : {components_->health_server.get(), components_->grpc_server.get()}) {
    if (server != nullptr) server->GetHealthCheckService()->Shutdown();
  }
}

absl::Status Server::ServeMetrics() {
  try {
    components_->exposer.emplace(ToString(options_.metrics_listen));
  } catch (const std::exception&) {
    return CannotListen("metrics", options_.metrics_listen);
  }
  components_->exposer->RegisterCollectable(components_->backend.registry);
  components_->exposer->RegisterCollectable(components_->gauges);
  options_.metrics_listen.port = components_->exposer->GetListeningPorts().front();
  return absl::OkStatus();
}

absl::Status Server::ServeHealth() {
  if (!options_.health_listen) return absl::OkStatus();
  grpc::ServerBuilder builder;
  builder.RegisterCallbackGenericService(&components_->no_methods);
  builder.SetResourceQuota(grpc::ResourceQuota().Resize(16 << 20));
  ABSL_ASSIGN_OR_RETURN(
      components_->health_server,
      Listen(builder, grpc::InsecureServerCredentials(), "health", *options_.health_listen));
  return absl::OkStatus();
}

absl::Status Server::ServeGrpc() {
  ABSL_ASSIGN_OR_RETURN(auto credentials, MakeCredentials(options_.tls));
  const Limits& limits = components_->backend.limits;
  grpc::ServerBuilder builder;
  builder.SetMaxReceiveMessageSize(limits.message_bytes);
  builder.SetResourceQuota(grpc::ResourceQuota().Resize(limits.transport_bytes));
  builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_AGE_MS, kConnectionAgeMs);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, kKeepaliveMs);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS,
                             kLeastCallersPingIntervalMs);
  builder.RegisterService(&components_->planner);
  for (const auto& service : components_->reflection) builder.RegisterService(service.get());
  ABSL_ASSIGN_OR_RETURN(components_->grpc_server,
                        Listen(builder, std::move(credentials), "gRPC", options_.listen));
  return absl::OkStatus();
}

}  // namespace shardplan::server
