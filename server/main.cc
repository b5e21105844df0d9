// shardplan-server: serves until SIGTERM or SIGINT.
#include <csignal>
#include <iostream>
#include <thread>

#include "absl/log/initialize.h"
#include "core/base/version.h"
#include "server/allocator.h"
#include "server/flags.h"
#include "server/probe.h"
#include "server/server.h"

namespace shardplan::server {
namespace {

constexpr int kFailed = 1;
constexpr int kBadUsage = 2;

int Fail(const absl::Status& status, int exit_code) {
  std::cerr << "shardplan-server: " << status.message() << '\n';
  return exit_code;
}

void Announce(const ServerOptions& bound) {
  std::cout << "Serving gRPC on " << ToString(bound.listen) << '\n'
            << "Serving metrics on " << ToString(bound.metrics_listen) << '\n';
  if (bound.health_listen) {
    std::cout << "Serving health on " << ToString(*bound.health_listen) << '\n';
  }
  std::cout << std::flush;
}

int Serve(const ServerOptions& options) {
  TuneAllocator(options.resources);
  std::signal(SIGPIPE, SIG_IGN);  // The log's reader may go away.
  // Blocked before any thread starts, so that only sigwait receives them.
  sigset_t stop_signals;
  sigemptyset(&stop_signals);
  sigaddset(&stop_signals, SIGTERM);
  sigaddset(&stop_signals, SIGINT);
  pthread_sigmask(SIG_BLOCK, &stop_signals, nullptr);

  const auto server = Server::Start(options);
  if (!server.ok()) return Fail(server.status(), kFailed);
  Announce((*server)->options());
  int received = 0;
  sigwait(&stop_signals, &received);
  (*server)->ReportNotServing();
  if (received == SIGTERM) std::this_thread::sleep_for(options.drain_delay);
  return 0;
}

int Main(int argc, char** argv) {
  absl::InitializeLog();
  const absl::StatusOr<Flags> flags = ParseFlags(argc, argv);
  if (!flags.ok()) return Fail(flags.status(), kBadUsage);
  if (flags->help) {
    std::cout << Usage();
  } else if (flags->version) {
    std::cout << "shardplan-server " << Version() << '\n';
  } else if (flags->probe) {
    if (const absl::Status health = Probe(*flags->probe); !health.ok())
      return Fail(health, kFailed);
  } else {
    return Serve(flags->server);
  }
  return 0;
}

}  // namespace
}  // namespace shardplan::server

int main(int argc, char** argv) { return shardplan::server::Main(argc, argv); }
