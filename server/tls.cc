#include "server/tls.h"

#include <cstring>
#include <string>
#include <string_view>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "core/base/errors.h"
#include "grpcpp/security/tls_certificate_provider.h"
#include "grpcpp/security/tls_credentials_options.h"
#include "openssl/err.h"
#include "openssl/ssl.h"

namespace shardplan::server {
namespace {

constexpr int kReloadSeconds = 1;

absl::Status Unusable(std::string_view flag, const std::string& path, std::string_view wanted) {
  const auto error = ERR_get_error();
  return absl::InvalidArgumentError(absl::StrCat(
      "--", flag, ": ", Quoted(path),
      ERR_SYSTEM_ERROR(error) ? absl::StrCat(" cannot be read: ", strerror(ERR_GET_REASON(error)))
                              : absl::StrCat(" is not ", wanted)));
}

// gRPC would start with bad files, and then fail every handshake.
absl::Status CheckFiles(const TlsFiles& files) {
  const std::unique_ptr<SSL_CTX, decltype(&SSL_CTX_free)> context(SSL_CTX_new(TLS_server_method()),
                                                                  &SSL_CTX_free);
  SSL_CTX_set_default_passwd_cb(context.get(), [](char*, int, int, void*) { return 0; });
  if (SSL_CTX_use_certificate_chain_file(context.get(), files.cert.c_str()) != 1) {
    return Unusable("tls_cert", files.cert, "a usable PEM certificate");
  }
  if (SSL_CTX_use_PrivateKey_file(context.get(), files.key.c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(context.get()) != 1) {
    return Unusable("tls_key", files.key, "the unencrypted PEM key of --tls_cert");
  }
  if (!files.client_ca.empty() &&
      SSL_CTX_load_verify_file(context.get(), files.client_ca.c_str()) != 1) {
    return Unusable("tls_client_ca", files.client_ca, "a PEM certificate");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::shared_ptr<grpc::ServerCredentials>> MakeCredentials(const TlsFiles& files) {
  if (files.cert.empty()) return grpc::InsecureServerCredentials();
  ABSL_RETURN_IF_ERROR(CheckFiles(files));
  const auto watcher = std::make_shared<grpc::experimental::FileWatcherCertificateProvider>(
      files.key, files.cert, files.client_ca, kReloadSeconds);
  auto options = grpc::experimental::TlsServerCredentialsOptions::Create(watcher);
  ABSL_RETURN_IF_ERROR(options.status());
  if (!files.client_ca.empty()) {
    options->set_root_certificate_provider(watcher);
    options->set_cert_request_type(GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  }
  return grpc::experimental::TlsServerCredentials(*options);
}

}  // namespace shardplan::server
