#include "client/cli/json.h"

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "client/cli/files.h"
#include "google/protobuf/json/json.h"

namespace shardplan::cli {

absl::Status ParseJson(std::string_view text, google::protobuf::Message& message) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  const absl::Status status = google::protobuf::json::JsonStringToMessage(
      absl::StripPrefix(text, kByteOrderMark), &message);
  if (status.ok()) return absl::OkStatus();
  // Protocol Buffers scatters spaces through its messages, to keep programs from matching them.
  std::string cause(status.message());
  absl::RemoveExtraAsciiWhitespace(&cause);
  return absl::InvalidArgumentError(cause);
}

absl::Status ReadJson(const std::string& path, google::protobuf::Message& message) {
  const absl::StatusOr<std::string> text = ReadFile(path);
  return InFile(path, text.ok() ? ParseJson(*text, message) : text.status());
}

absl::StatusOr<std::string> ToJson(const google::protobuf::Message& message, Zeros zeros) {
  google::protobuf::json::PrintOptions options;
  options.add_whitespace = true;
  options.preserve_proto_field_names = true;
  options.always_print_fields_with_no_presence = zeros == Zeros::kPrinted;
  std::string json;
  ABSL_RETURN_IF_ERROR(google::protobuf::json::MessageToJsonString(message, &json, options));
  return json;
}

}  // namespace shardplan::cli
