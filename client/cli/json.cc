#include "client/cli/json.h"

#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "client/cli/files.h"
#include "core/base/errors.h"
#include "google/protobuf/json/json.h"
#include "google/protobuf/struct.pb.h"
#include "shardplan/v1/autotune.pb.h"
#include "shardplan/v1/partition.pb.h"
#include "shardplan/v1/redistribute.pb.h"

namespace shardplan::cli {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;
using google::protobuf::Struct;
using google::protobuf::Value;

absl::Status CheckEnums(const Struct& object, const Descriptor& type, const std::string& prefix);

absl::Status CheckEnums(const Value& value, const FieldDescriptor& field, const std::string& path) {
  for (int index = 0; const Value& item : value.list_value().values()) {
    ABSL_RETURN_IF_ERROR(CheckEnums(item, field, absl::StrCat(path, "[", index++, "]")));
  }
  if (field.message_type() != nullptr && value.has_struct_value()) {
    return CheckEnums(value.struct_value(), *field.message_type(), path + ".");
  }
  const auto* choices = field.enum_type();
  if (choices == nullptr || !value.has_string_value() ||
      choices->FindValueByName(absl::AsciiStrToUpper(value.string_value())) != nullptr) {
    return absl::OkStatus();
  }
  std::vector<std::string_view> names;
  for (int index = 0; index < choices->value_count(); ++index) {
    const std::string_view name = choices->value(index)->name();
    if (!name.ends_with("UNSPECIFIED")) names.push_back(name);
  }
  return InvalidField(path, absl::StrCat("is ", Quoted(value.string_value()),
                                         "; it must be one of ", absl::StrJoin(names, ", ")));
}

absl::Status CheckEnums(const Struct& object, const Descriptor& type, const std::string& prefix) {
  for (int index = 0; index < type.field_count(); ++index) {
    const FieldDescriptor& field = *type.field(index);
    for (const auto& [key, value] : object.fields()) {
      if (key != field.name() && key != field.json_name()) continue;
      ABSL_RETURN_IF_ERROR(CheckEnums(value, field, prefix + key));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ParseJson(std::string_view text, google::protobuf::Message& message) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  text = absl::StripPrefix(text, kByteOrderMark);
  if (absl::StripAsciiWhitespace(text).empty()) return absl::InvalidArgumentError("is empty");
  google::protobuf::json::ParseOptions options;
  options.case_insensitive_enum_parsing = true;
  const absl::Status status = google::protobuf::json::JsonStringToMessage(text, &message, options);
  if (status.ok()) return absl::OkStatus();
  // This is the one error to which Protocol Buffers gives no place.
  if (Struct object;
      status.message().starts_with("unknown enum value") && ParseJson(text, object).ok()) {
    ABSL_RETURN_IF_ERROR(CheckEnums(object, *message.GetDescriptor(), ""));
  }
  // It scatters spaces through its messages, to keep programs from matching them.
  std::string cause(status.message());
  absl::RemoveExtraAsciiWhitespace(&cause);
  return absl::InvalidArgumentError(cause);
}

absl::Status ExplainMixUp(std::string_view text, absl::Status refusal) {
  if (!absl::StrContains(refusal.message(), "no such field")) return refusal;
  const auto is = [&](auto message) { return ParseJson(text, message).ok(); };
  const auto meant = [](std::string_view use) { return absl::InvalidArgumentError(use); };
  if (is(v1::Inventory())) return meant("is an inventory; give it with --inventory");
  if (is(v1::PartitionRequest())) return meant("is a request for shardplan partition");
  if (is(v1::AutoTuneRequest())) return meant("is a request for shardplan autotune");
  if (is(v1::RedistributeRequest())) return meant("is a request for shardplan redistribute");
  return refusal;
}

absl::Status ReadJson(const std::string& path, google::protobuf::Message& message) {
  const absl::StatusOr<std::string> text = ReadFile(path);
  return InFile(path, text.ok() ? ExplainMixUp(*text, ParseJson(*text, message)) : text.status());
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
