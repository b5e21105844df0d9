#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "grpcpp/security/server_credentials.h"
#include "server/options.h"

namespace shardplan::server {

// Credentials that read the files again every second, or with no files, plain text. Fails, in one
// line for the operator, if the files would not serve now.
absl::StatusOr<std::shared_ptr<grpc::ServerCredentials>> MakeCredentials(const TlsFiles& files);

}  // namespace shardplan::server
