#pragma once

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "core/base/errors.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace shardplan {

inline constexpr auto kInvalid = absl::StatusCode::kInvalidArgument;

// Expects the code, that `field` is at fault (none if empty), and these words in the message.
inline void ExpectRefusal(const absl::Status& status, absl::StatusCode code, std::string_view field,
                          std::string_view words) {
  EXPECT_EQ(status.code(), code) << status;
  EXPECT_EQ(DetailsOf(status).field, field) << status;
  EXPECT_THAT(std::string(status.message()), testing::HasSubstr(words));
}

inline void ExpectInvalid(const absl::Status& status, std::string_view field,
                          std::string_view words) {
  ExpectRefusal(status, kInvalid, field, words);
}

inline void ExpectNoPlan(const absl::Status& status, std::string_view words) {
  ExpectRefusal(status, absl::StatusCode::kFailedPrecondition, "", words);
}

}  // namespace shardplan
