#pragma once

#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "client/cli/options.h"

namespace shardplan::cli {

struct Command {
  std::string_view name;
  std::string_view summary;
  std::string_view usage;     // What follows the name, and then what that means.
  std::string_view examples;  // Each on an indented line.
  // Returns the text for standard output.
  absl::StatusOr<std::string> (*run)(const Invocation&);
};

std::span<const Command> Commands();

}  // namespace shardplan::cli
