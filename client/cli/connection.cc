#include "client/cli/connection.h"

#include <string>
#include <string_view>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "core/base/errors.h"

namespace shardplan::cli {

absl::StatusOr<std::optional<client::PlannerClient>> Connect(const Invocation& invocation) {
  client::ClientOptions options;
  for (const auto& [name, value] : invocation.server_options) {
    if (!invocation.server) return BadUsage(absl::StrCat("--", name, " is only for --server"));
    if (name == "tls") options.tls = true;
    if (name == "tls-ca") options.tls_ca = value;
    if (name == "tls-cert") options.tls_cert = value;
    if (name == "tls-key") options.tls_key = value;
    if (name == "tls-server-name") options.tls_server_name = value;
    if (name == "max-attempts") {
      ABSL_ASSIGN_OR_RETURN(options.max_attempts, ReadCount(name, value));
    }
  }
  if (!invocation.server) return std::nullopt;
  if (invocation.server->starts_with("http://") || invocation.server->starts_with("https://")) {
    return BadValue("server", "HOST:PORT, with --tls for TLS", *invocation.server);
  }
  const auto planner = client::PlannerClient::Create(*invocation.server, options);
  if (planner.ok()) return *planner;
  // The message starts with the field, which has its option's name.
  const std::string field = DetailsOf(planner.status()).field;
  return BadUsage(absl::StrCat("--", absl::StrReplaceAll(field, {{"_", "-"}}),
                               planner.status().message().substr(field.size())));
}

}  // namespace shardplan::cli
