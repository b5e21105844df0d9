#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "server/address.h"
#include "server/resources.h"

namespace shardplan::server {

// Paths of PEM files. With none, the server speaks plain text.
struct TlsFiles {
  std::string cert;
  std::string key;
  std::string client_ca;  // If set, callers need a certificate that it signed.
};

struct ServerOptions {
  Address listen = {.host = "127.0.0.1", .port = 50051};
  Address metrics_listen = {.host = "127.0.0.1", .port = 9464};
  std::optional<Address> health_listen;
  TlsFiles tls;
  Resources resources = AvailableResources();
  std::optional<int> max_queued;
  std::chrono::duration<double> drain_delay{1};
  std::chrono::duration<double> drain_timeout{60};
};

}  // namespace shardplan::server
