#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/log/check.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "core/model/transformer.h"
#include "gmock/gmock.h"
#include "google/protobuf/util/json_util.h"
#include "gtest/gtest.h"
#include "tests/testing/refusals.h"

namespace shardplan {

// Resolves a `Transformer` given as the members of a JSON object.
inline absl::StatusOr<TransformerShape> ResolveJson(std::string_view members,
                                                    std::vector<std::string>& assumptions) {
  v1::Transformer transformer;
  CHECK_OK(
      google::protobuf::util::JsonStringToMessage(absl::StrCat("{", members, "}"), &transformer));
  return ResolveTransformer(transformer, "transformer", assumptions);
}

inline absl::StatusOr<TransformerShape> ResolveJson(std::string_view members) {
  std::vector<std::string> assumptions;
  return ResolveJson(members, assumptions);
}

// The members of a `Transformer` whose config has `config` as its members.
inline std::string WithConfig(std::string_view config,
                              std::string_view fields = R"("sequence_length": 64)") {
  return absl::StrCat(fields, R"(, "hf_config": {)", config, "}");
}

}  // namespace shardplan
