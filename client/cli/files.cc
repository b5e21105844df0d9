#include "client/cli/files.h"

#include <unistd.h>
#include <zlib.h>

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <limits>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "core/base/errors.h"

namespace shardplan::cli {

absl::StatusOr<std::string> ReadFile(const std::string& path) {
  constexpr size_t kMaxBytes = std::numeric_limits<int>::max();  // Of any message.
  constexpr unsigned kBlockBytes = 1 << 16;
  const auto too_large = [] { return absl::ResourceExhaustedError("is over the limit of 2 GiB"); };
  std::string text;
  std::error_code no_size;
  if (const auto size = std::filesystem::file_size(path, no_size); !no_size) {
    if (size > kMaxBytes) return too_large();
    text.reserve(size + 2 * kBlockBytes);
  }
  gzFile file = path == "-" ? gzdopen(dup(STDIN_FILENO), "rb") : gzopen(path.c_str(), "rb");
  if (file == nullptr) return absl::InvalidArgumentError(std::strerror(errno));
  const absl::Cleanup close = [file] { gzclose(file); };
  int error = Z_OK;
  for (int bytes = 1; bytes > 0 && error == Z_OK; gzerror(file, &error)) {
    const size_t size = text.size();
    if (size > kMaxBytes) return too_large();
    text.resize(size + kBlockBytes);
    bytes = gzread(file, &text[size], kBlockBytes);
    text.resize(bytes > 0 ? size + bytes : size);
  }
  if (error == Z_OK) return text;
  return absl::InvalidArgumentError(error == Z_ERRNO ? std::strerror(errno)
                                                     : "its gzip data is corrupt or cut short");
}

bool HasExtension(const std::string& path, std::string_view extension) {
  return absl::StripSuffix(absl::AsciiStrToLower(path), ".gz").ends_with(extension);
}

absl::Status InFile(const std::string& path, const absl::Status& status) {
  if (status.ok()) return status;
  return WithDetails(
      {status.code(), absl::StrCat(path == "-" ? "standard input" : path, ": ", status.message())},
      DetailsOf(status));
}

absl::Status WriteFile(const std::string& path, std::string_view contents) {
  std::ofstream file(path, std::ios::binary);
  if (file << contents << std::flush) return absl::OkStatus();
  return absl::UnknownError(absl::StrCat("cannot write ", path, ": ", std::strerror(errno)));
}

}  // namespace shardplan::cli
