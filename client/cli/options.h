// The command line's options: one table, from which they are parsed and described.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"

namespace shardplan::cli {

// By name, without dashes. A switch has an empty value.
using Options = std::map<std::string, std::string>;

// What the command line asks for.
struct Invocation {
  std::string command;
  std::vector<std::string> files;     // "-" is standard input.
  std::optional<std::string> server;  // Without one, plan in this process.
  absl::Duration timeout = absl::Minutes(5);
  bool json = false;
  bool print_request = false;
  bool help = false;
  bool version = false;
  std::optional<std::string> report_path;
  std::optional<std::string> trace_path;
  Options server_options;   // Those that say how to call the server.
  Options request_options;  // Those that describe the request.
};

// Refuses with `BadUsage`, also an option that is not for the command.
absl::StatusOr<Invocation> ParseCommandLine(int argc, char** argv);

// For --help: the options of a command, or without one, those that the planning commands share.
std::string DescribeOptions(std::string_view command);

// A fault in the command line, as opposed to one in the request.
absl::Status BadUsage(std::string_view message);
bool IsBadUsage(const absl::Status& status);

// `BadUsage`, worded `--<option> takes <expected>, not "<value>"`.
absl::Status BadValue(std::string_view option, std::string_view expected, std::string_view value);

// A whole number from 1 up.
absl::StatusOr<int> ReadCount(std::string_view option, std::string_view value);

// Splits, and trims each item.
std::vector<std::string_view> Items(std::string_view text, char separator);

}  // namespace shardplan::cli
