#pragma once

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "server/options.h"

namespace shardplan::server {

struct Flags {
  ServerOptions server;
  std::optional<Address> probe;
  bool version = false;
  bool help = false;
};

// Fails in one line that names the flag.
absl::StatusOr<Flags> ParseFlags(int argc, char** argv);

std::string Usage();

}  // namespace shardplan::server
