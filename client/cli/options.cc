#include "client/cli/options.h"

#include <getopt.h>

#include <algorithm>
#include <array>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "core/base/errors.h"

namespace shardplan::cli {
namespace {

constexpr std::string_view kBadUsageReason = "BAD_USAGE";

struct Option {
  std::string_view commands;  // Empty: all.
  const char* name;           // Null for a heading.
  std::string_view value;     // As --help shows it; empty for a switch.
  std::string_view help;
  bool is_list = false;  // Repeating it adds to it.
};

constexpr std::string_view kPlanners = "autotune, partition and redistribute";
constexpr std::string_view kModels = "autotune and partition";
constexpr std::string_view kAutoTune = "autotune";
constexpr std::string_view kPartition = "partition";
constexpr std::string_view kRedistribute = "redistribute";

constexpr auto kOptions = std::to_array<Option>({
    {kModels, nullptr, "", "Hardware"},
    {kModels, "devices", "LIST", "Such as 16xh100-sxm,8xa100-sxm-80gb.", true},
    {kModels, "devices-per-host", "N", "Default 8."},
    {kModels, "network", "RATE", "Each host's, such as 400GB/s. Default 200Gb/s a device."},
    {kModels, "inventory", "FILE", "An Inventory as JSON, in place of those."},

    {kModels, nullptr, "", "Model"},
    {kModels, "dim", "NAME=SIZE,...", "Sizes for an ONNX model's dynamic dimensions.", true},
    {kModels, "sequence-length", "N", "For a config.json."},
    {kModels, "dtype", "TYPE", "Such as bf16: a config's type, or that of ONNX's float32."},
    {kModels, "micro-batch-size", "N", "In sequences, for a config.json."},

    {kPartition, nullptr, "", "Plan"},
    {kPartition, "goal", "GOAL", "throughput (the default), fit, latency or fusion."},
    {kPartition, "inference", "", "Plan the forward pass alone, as latency always does."},
    {kPartition, "micro-batches", "N", "In a training step. Default 4 for each device."},
    {kPartition, "schedule", "NAME", "1f1b (the default), gpipe, interleaved or zero-bubble."},
    {kPartition, "recompute", "MODE", "none or full. Default: where memory is short."},
    {kPartition, "parts", "N", "Exactly so many stages. Default: the best number."},
    {kPartition, "replication", "MODE", "whole-pipeline (the default), per-part or none."},
    {kPartition, "max-parts-per-device", "N", "Default 1; interleaved needs 2 or more."},
    {kPartition, "saturate", "", "With fit: replicate the plan over the devices left."},
    {kPartition, "max-nodes", "N", "With fusion: the most in one kernel."},
    {kPartition, "keep-whole", "MODULES", "No cut enters these, such as 'model.layers.*'.", true},

    {kAutoTune, nullptr, "", "Job"},
    {kAutoTune, "global-batch-size", "N", "In samples. Required with a model."},
    {kAutoTune, "trainer", "NAME", "megatron, torchtitan or deepspeed: give its settings."},

    {kRedistribute, nullptr, "", "One tensor, in place of a file"},
    {kRedistribute, "shape", "8192,1024", "Its shape."},
    {kRedistribute, "mesh", "dp=4,tp=8", "The mesh, major to minor."},
    {kRedistribute, "from", "dp+tp,_",
     "Each dimension's axes, or _; then any partial ones (sum=dp)."},
    {kRedistribute, "to", "_,tp", "Likewise, for the target."},
    {kRedistribute, "to-shape", "SHAPE", "Reshape it too."},
    {kRedistribute, "to-mesh", "MESH", "Give the target another mesh."},
    {kRedistribute, "dtype", "TYPE", "Such as f32."},
    {kRedistribute, "collectives", "", "Use no point-to-point exchange."},

    {kPlanners, nullptr, "", "Server"},
    {kPlanners, "server", "HOST:PORT", "Plan on that server instead of in this process."},
    {kPlanners, "tls", "", "Speak TLS, as each of the next four implies."},
    {kPlanners, "tls-ca", "FILE", "Trust these authorities, in PEM, instead of the system's."},
    {kPlanners, "tls-cert", "FILE", "For mutual TLS: your certificate chain, in PEM."},
    {kPlanners, "tls-key", "FILE", "Its key."},
    {kPlanners, "tls-server-name", "NAME", "The name in the server's certificate, if not HOST."},
    {kPlanners, "max-attempts", "N", "While the server is unavailable: 1 to 5, the default."},

    {"", nullptr, "", "Options"},
    {kModels, "report", "FILE.html", "Write the plan as a web page too."},
    {kPartition, "trace", "FILE.json", "Write the schedule for Perfetto too."},
    {"", "json", "", "Print the whole answer as JSON instead of a table."},
    {kPlanners, "print-request", "", "Print the request as JSON instead of planning."},
    {kPlanners, "timeout", "DURATION", "Give up after so long, such as 30s or 1h. Default 5m."},
    {"", "version", "", "Print the release."},
    {"", "help", "", "Print this; -h does too."},
});

bool IsFor(const Option& option, std::string_view command) {
  if (option.commands.empty()) return true;
  return command.empty() ? option.commands == kPlanners
                         : absl::StrContains(option.commands, command);
}

absl::Status Apply(const Option& option, const std::string& value, Invocation& invocation) {
  const std::string_view name = option.name;
  if (!option.value.empty() && value.empty()) return BadValue(name, option.value, value);
  if (name == "json") {
    invocation.json = true;
  } else if (name == "print-request") {
    invocation.print_request = true;
  } else if (name == "help") {
    invocation.help = true;
  } else if (name == "version") {
    invocation.version = true;
  } else if (name == "server") {
    invocation.server = value;
  } else if (name.starts_with("tls") || name == "max-attempts") {
    invocation.server_options[option.name] = value;
  } else if (name == "report" || name == "trace") {
    // Otherwise a forgotten file name would swallow the next option.
    if (value.starts_with('-')) return BadValue(name, "a file's name", value);
    (name == "report" ? invocation.report_path : invocation.trace_path) = value;
  } else if (name == "timeout") {
    if (!absl::ParseDuration(value, &invocation.timeout) ||
        invocation.timeout <= absl::ZeroDuration()) {
      return BadValue(name, "a duration such as 30s", value);
    }
  } else {
    std::string& held = invocation.request_options[option.name];
    held = option.is_list && !held.empty() ? absl::StrCat(held, ",", value) : value;
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Invocation> ParseCommandLine(int argc, char** argv) {
  constexpr int kFirstCode = 256;
  std::vector<option> table;
  // Names may have underscores, as the request's fields and the server's flags do.
  std::array<std::string, kOptions.size()> underscored;
  for (int index = 0; index < std::ssize(kOptions); ++index) {
    const Option& each = kOptions[index];
    if (each.name == nullptr) continue;
    underscored[index] = absl::StrReplaceAll(each.name, {{"-", "_"}});
    for (const char* name : {each.name, underscored[index].c_str()}) {
      table.push_back({name, each.value.empty() ? no_argument : required_argument, nullptr,
                       kFirstCode + index});
    }
  }
  table.emplace_back();

  Invocation invocation;
  std::vector<const Option*> given;
  optind = 0;
  // The leading "-" returns other words in order, and ":" leaves the messages to this function.
  for (int code = 0; (code = getopt_long(argc, argv, "-:h", table.data(), nullptr)) != -1;) {
    if (code == 1) {
      invocation.files.emplace_back(optarg);
    } else if (code == 'h') {
      invocation.help = true;
    } else if (code >= kFirstCode) {
      given.push_back(&kOptions[code - kFirstCode]);
      ABSL_RETURN_IF_ERROR(Apply(*given.back(), optarg != nullptr ? optarg : "", invocation));
    } else if (optopt >= kFirstCode) {
      return BadUsage(absl::StrCat("--", kOptions[optopt - kFirstCode].name,
                                   code == ':' ? " needs a value" : " takes no value"));
    } else {
      const std::string word = optopt != 0 ? absl::StrFormat("-%c", optopt) : argv[optind - 1];
      return BadUsage(absl::StrCat("no option ", Quoted(word), "; COMMAND --help lists them"));
    }
  }
  invocation.files.insert(invocation.files.end(), argv + optind, argv + argc);
  if (invocation.files.empty()) return invocation;
  invocation.command = invocation.files.front();
  invocation.files.erase(invocation.files.begin());
  for (const Option* option : given) {
    if (std::ranges::none_of(kOptions, [&](const Option& each) {
          return each.name != nullptr && std::string_view(each.name) == option->name &&
                 IsFor(each, invocation.command);
        })) {
      return BadUsage(absl::StrCat("--", option->name, " is only for ", option->commands, ", not ",
                                   Quoted(invocation.command)));
    }
  }
  return invocation;
}

std::string DescribeOptions(std::string_view command) {
  std::string text;
  for (const Option& option : kOptions) {
    if (!IsFor(option, command)) continue;
    if (option.name == nullptr) {
      absl::StrAppend(&text, "\n", option.help, ":\n");
    } else {
      absl::StrAppendFormat(&text, "  %-24s  %s\n",
                            absl::StrCat("--", option.name, " ", option.value), option.help);
    }
  }
  return text;
}

absl::Status BadUsage(std::string_view message) {
  return WithDetails(absl::InvalidArgumentError(message),
                     {.field = "", .reason = std::string(kBadUsageReason), .metadata = {}});
}

bool IsBadUsage(const absl::Status& status) { return DetailsOf(status).reason == kBadUsageReason; }

absl::Status BadValue(std::string_view option, std::string_view expected, std::string_view value) {
  return BadUsage(absl::StrCat("--", option, " takes ", expected, ", not ", Quoted(value)));
}

absl::StatusOr<int> ReadCount(std::string_view option, std::string_view value) {
  int count = 0;
  if (absl::SimpleAtoi(value, &count) && count > 0) return count;
  return BadValue(option, "a whole number from 1 up", value);
}

std::vector<std::string_view> Items(std::string_view text, char separator) {
  std::vector<std::string_view> items = absl::StrSplit(text, separator);
  for (std::string_view& item : items) item = absl::StripAsciiWhitespace(item);
  return items;
}

}  // namespace shardplan::cli
