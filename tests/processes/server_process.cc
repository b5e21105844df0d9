#include "tests/processes/server_process.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <sstream>
#include <string_view>

#include "absl/log/check.h"

namespace shardplan {
namespace {

std::string ReadAddress(Process& process, std::string_view prefix) {
  const std::string line = process.ReadLine();
  CHECK(line.starts_with(prefix)) << "the server printed: " << line;
  return line.substr(prefix.size());
}

std::vector<std::string> Command(const std::vector<std::string>& flags) {
  std::vector<std::string> command = {SHARDPLAN_SERVER, "--listen=127.0.0.1:0",
                                      "--metrics_listen=127.0.0.1:0", "--drain_delay=0"};
  command.append_range(flags);
  return command;
}

}  // namespace

ServerProcess::ServerProcess(const std::vector<std::string>& flags)
    : process_(Command(flags)),
      address_(ReadAddress(process_, "Serving gRPC on ")),
      metrics_address_(ReadAddress(process_, "Serving metrics on ")) {}

std::string ServerProcess::Scrape() const {
  sockaddr_in peer = {};
  peer.sin_family = AF_INET;
  peer.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  peer.sin_port = htons(std::stoi(metrics_address_.substr(metrics_address_.rfind(':') + 1)));
  const int connection = socket(AF_INET, SOCK_STREAM, 0);
  PCHECK(connect(connection, reinterpret_cast<const sockaddr*>(&peer), sizeof(peer)) == 0);
  constexpr std::string_view kRequest = "GET /metrics HTTP/1.0\r\n\r\n";
  PCHECK(write(connection, kRequest.data(), kRequest.size()) == std::ssize(kRequest));
  std::string response;
  std::array<char, 4096> block;
  for (ssize_t bytes = 0; (bytes = read(connection, block.data(), block.size())) > 0;) {
    response.append(block.data(), bytes);
  }
  close(connection);
  return response;
}

double ServerProcess::Metric(std::string_view start) const {
  std::istringstream lines(Scrape());
  double sum = 0;
  bool found = false;
  for (std::string line; std::getline(lines, line);) {
    if (!line.starts_with(start)) continue;
    sum += std::stod(line.substr(line.rfind(' ')));
    found = true;
  }
  CHECK(found) << "no metric starts with " << start;
  return sum;
}

void ServerProcess::Freeze() const { process_.Signal(SIGSTOP); }

Outcome ServerProcess::Stop(int signal) {
  process_.Signal(signal);
  return process_.Wait();
}

}  // namespace shardplan
