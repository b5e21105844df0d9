#include "server/flags.h"

#include <getopt.h>

#include <chrono>
#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "core/base/checks.h"
#include "core/base/errors.h"

namespace shardplan::server {
namespace {

template <typename Target>
bool ReadAddress(std::string_view text, Target& target) {
  const std::optional<Address> address = ParseAddress(text);
  if (address) target = *address;
  return address.has_value();
}

bool ReadPath(std::string_view text, std::string& path) {
  path = text;
  return !text.empty();
}

bool ReadCount(std::string_view text, int low, int high, int& count) {
  return absl::SimpleAtoi(text, &count) && InRange(count, low, high);
}

bool ReadSeconds(std::string_view text, std::chrono::duration<double>& duration) {
  double seconds = 0;
  if (!absl::SimpleAtod(text, &seconds) || !InRange(seconds, 0, 86400)) return false;
  duration = std::chrono::duration<double>(seconds);
  return true;
}

struct Flag {
  const char* name;
  std::string_view value;  // As the usage shows it. Empty for a switch.
  std::string_view range;
  std::string_view help;
  bool (*read)(std::string_view text, Flags& flags);
};

constexpr std::string_view kPort = " with a port up to 65535";
constexpr std::string_view kDay = " from 0 to 86400";

constexpr Flag kFlags[] = {
    {"listen", "HOST:PORT", kPort, "Where to serve gRPC. Default 127.0.0.1:50051.",
     [](std::string_view text, Flags& flags) { return ReadAddress(text, flags.server.listen); }},
    {"metrics_listen", "HOST:PORT", kPort,
     "Where to serve Prometheus metrics. Default 127.0.0.1:9464.",
     [](std::string_view text, Flags& flags) {
       return ReadAddress(text, flags.server.metrics_listen);
     }},
    {"health_listen", "HOST:PORT", kPort, "Also serve health alone there, in plain text.",
     [](std::string_view text, Flags& flags) {
       return ReadAddress(text, flags.server.health_listen);
     }},
    {"tls_cert", "FILE", "", "Serve gRPC over TLS with this PEM certificate chain.",
     [](std::string_view text, Flags& flags) { return ReadPath(text, flags.server.tls.cert); }},
    {"tls_key", "FILE", "", "Its private key.",
     [](std::string_view text, Flags& flags) { return ReadPath(text, flags.server.tls.key); }},
    {"tls_client_ca", "FILE", "", "Require callers' certificates, signed by one of these.",
     [](std::string_view text, Flags& flags) {
       return ReadPath(text, flags.server.tls.client_ca);
     }},
    {"cores", "N", " from 1 to 1024", "Long calls to plan at once. Default: the CPU quota.",
     [](std::string_view text, Flags& flags) {
       return ReadCount(text, 1, 1024, flags.server.resources.cores);
     }},
    {"memory_mib", "N", " from 128 to 16777216",
     "Memory to stay within. Default: the cgroup's or the machine's.",
     [](std::string_view text, Flags& flags) {
       int mebibytes = 0;
       if (!ReadCount(text, 128, 1 << 24, mebibytes)) return false;
       flags.server.resources.memory_bytes = int64_t{mebibytes} << 20;
       return true;
     }},
    {"max_queued", "N", " from 1 to 100000", "Long calls that may wait. Default: 32 for each core.",
     [](std::string_view text, Flags& flags) {
       return ReadCount(text, 1, 100'000, flags.server.max_queued.emplace());
     }},
    {"drain_delay", "SECONDS", kDay, "After SIGTERM, accept calls for so long. Default 1.",
     [](std::string_view text, Flags& flags) {
       return ReadSeconds(text, flags.server.drain_delay);
     }},
    {"drain_timeout", "SECONDS", kDay, "Then give accepted calls so long. Default 60.",
     [](std::string_view text, Flags& flags) {
       return ReadSeconds(text, flags.server.drain_timeout);
     }},
    {"probe", "HOST:PORT", kPort, "Serve nothing; exit 0 if the server there is healthy.",
     [](std::string_view text, Flags& flags) { return ReadAddress(text, flags.probe); }},
    {"version", "", "", "Print the release.",
     [](std::string_view, Flags& flags) { return flags.version = true; }},
    {"help", "", "", "Print this.",
     [](std::string_view, Flags& flags) { return flags.help = true; }},
};

template <typename... Words>
absl::Status Bad(const Words&... words) {
  return absl::InvalidArgumentError(absl::StrCat(words...));
}

}  // namespace

absl::StatusOr<Flags> ParseFlags(int argc, char** argv) {
  constexpr int kFirstFlag = 256;  // Past every character.
  std::vector<option> options;
  for (const Flag& flag : kFlags) {
    options.push_back({flag.name, flag.value.empty() ? no_argument : required_argument, nullptr,
                       kFirstFlag + static_cast<int>(options.size())});
  }
  options.push_back({});

  Flags flags;
  for (;;) {
    const char* word = argv[optind];
    const int found = getopt_long(argc, argv, "+:", options.data(), nullptr);
    if (found == -1) break;
    if (found == ':') return Bad(word, " needs a value");
    if (found < kFirstFlag) return Bad(Quoted(word), " is not a flag; see --help");
    const Flag& flag = kFlags[found - kFirstFlag];
    const std::string_view text = optarg == nullptr ? "" : optarg;
    if (!flag.read(text, flags)) {
      return Bad("--", flag.name, " takes ", flag.value, flag.range, ", not ", Quoted(text));
    }
  }
  if (optind < argc) return Bad("unexpected argument ", Quoted(argv[optind]));
  const TlsFiles& tls = flags.server.tls;
  if (tls.cert.empty() != tls.key.empty()) return Bad("--tls_cert and --tls_key need each other");
  if (tls.cert.empty() && !tls.client_ca.empty()) {
    return Bad("--tls_client_ca needs --tls_cert and --tls_key");
  }
  return flags;
}

std::string Usage() {
  std::string usage =
      "Usage: shardplan-server [OPTION...]\n\n"
      "Serves shardplan.v1.Planner over gRPC, with health and reflection, until SIGTERM or "
      "SIGINT.\n\n";
  for (const Flag& flag : kFlags) {
    absl::StrAppendFormat(&usage, "  --%-25s %s\n",
                          absl::StrCat(flag.name, flag.value.empty() ? "" : "=", flag.value),
                          flag.help);
  }
  return usage + "\nPort 0 takes a free port; the server prints the addresses that it bound.\n";
}

}  // namespace shardplan::server
