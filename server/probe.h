#pragma once

#include "absl/status/status.h"
#include "server/address.h"

namespace shardplan::server {

// OK if the plain-text health service there says SERVING within five seconds.
absl::Status Probe(const Address& address);

}  // namespace shardplan::server
