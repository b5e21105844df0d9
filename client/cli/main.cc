// shardplan: the command line.
#include <algorithm>
#include <iostream>
#include <span>
#include <string>
#include <string_view>

#include "absl/log/initialize.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/cli/commands.h"
#include "client/cli/terminal.h"
#include "core/base/errors.h"
#include "core/base/version.h"

namespace shardplan::cli {
namespace {

enum ExitCode {
  kSuccess = 0,
  kOtherFailure = 1,
  kBadUsage = 2,
  kBadRequest = 3,
  kNoPlan = 4,
  kOverLimit = 5,
  kNoServer = 6,
  kTimedOut = 7,
};

constexpr std::string_view kExitCodes = R"(
Exit codes: 0 planned, 1 other failure, 2 bad usage, 3 bad request, 4 no plan exists,
5 over a limit, 6 server unavailable, 7 timed out.
)";

std::string Help() {
  std::string commands;
  std::string examples;
  for (const Command& command : Commands()) {
    absl::StrAppendFormat(&commands, "  %-12s  %s\n", command.name, command.summary);
    examples += command.examples;
  }
  return absl::StrCat("Usage: shardplan COMMAND [FILE] [OPTION...]\n\n",
                      "Plans distributed training. COMMAND --help lists all of its options.\n\n",
                      "Commands:\n", commands, DescribeOptions(""), "\nExamples:\n", examples,
                      kExitCodes);
}

std::string Help(const Command& command) {
  return absl::StrCat(command.summary, "\n\nUsage: shardplan ", command.name, " ", command.usage,
                      "\n", DescribeOptions(command.name), "\nExamples:\n", command.examples,
                      kExitCodes);
}

ExitCode Fail(ExitCode code, std::string_view message) {
  std::cerr << "shardplan: " << Printable(message) << '\n';
  return code;
}

ExitCode Fail(const absl::Status& status, const Invocation& invocation) {
  switch (status.code()) {
    case absl::StatusCode::kInvalidArgument:
      return Fail(IsBadUsage(status) ? kBadUsage : kBadRequest, status.message());
    case absl::StatusCode::kFailedPrecondition:
      return Fail(kNoPlan, status.message());
    case absl::StatusCode::kResourceExhausted:
      return Fail(kOverLimit, status.message());
    case absl::StatusCode::kUnavailable:
      return Fail(kNoServer, absl::StrCat("the server ", invocation.server.value_or(""),
                                          " is unavailable: ", status.message()));
    case absl::StatusCode::kDeadlineExceeded:
      return Fail(kTimedOut, absl::StrCat("no answer in ", absl::FormatDuration(invocation.timeout),
                                          "; --timeout allows longer"));
    case absl::StatusCode::kUnknown:
      return Fail(kOtherFailure, status.message());
    default:
      return Fail(kOtherFailure,
                  absl::StrCat(absl::StatusCodeToString(status.code()), ": ", status.message()));
  }
}

ExitCode Print(std::string_view text) {
  if (std::cout << text << std::flush) return kSuccess;
  return Fail(kOtherFailure, "cannot write to standard output");
}

ExitCode Main(int argc, char** argv) {
  const absl::StatusOr<Invocation> invocation = ParseCommandLine(argc, argv);
  if (!invocation.ok()) return Fail(kBadUsage, invocation.status().message());
  if (invocation->version) return Print(absl::StrCat("shardplan ", Version(), "\n"));
  if (invocation->command.empty()) {
    if (invocation->help) return Print(Help());
    std::cerr << Help();
    return kBadUsage;
  }
  const std::span<const Command> commands = Commands();
  const auto command = std::ranges::find(commands, invocation->command, &Command::name);
  if (command == commands.end()) {
    return Fail(kBadUsage,
                absl::StrCat("no command ", Quoted(invocation->command), "; --help lists them"));
  }
  if (invocation->help) return Print(Help(*command));
  const absl::StatusOr<std::string> output = command->run(*invocation);
  return output.ok() ? Print(*output) : Fail(output.status(), *invocation);
}

}  // namespace
}  // namespace shardplan::cli

int main(int argc, char** argv) {
  absl::InitializeLog();
  return shardplan::cli::Main(argc, argv);
}
