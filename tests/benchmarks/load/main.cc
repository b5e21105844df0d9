// shardplan-load [rate|overload|soak|cancel|cancel-million...]: loads servers of its own on
// loopback, and prints each figure beside its target. Exits 1 if any is missed.
#include <algorithm>
#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <ctime>
#include <map>
#include <string>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "tests/benchmarks/load/caller.h"
#include "tests/benchmarks/load/workloads.h"
#include "tests/processes/server_process.h"
#include "tests/processes/waiting.h"

namespace shardplan::load {
namespace {

using Code = absl::StatusCode;

constexpr int kInFlight = 32;

bool missed_any = false;

void Report(std::string_view name, double value, std::string_view target = "", bool met = true) {
  absl::PrintF("  %-58s %9.6g  %s%s\n", name, value, target, met ? "" : "  MISSED");
  std::fflush(stdout);
  missed_any |= !met;
}

void AtMost(std::string_view name, double value, double most) {
  Report(name, value, absl::StrCat("at most ", most), value <= most);
}

void AtLeast(std::string_view name, double value, double least) {
  Report(name, value, absl::StrCat("at least ", least), value >= least);
}

double Now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

void Sleep(double seconds) { std::this_thread::sleep_for(std::chrono::duration<double>(seconds)); }

double ResidentMebibytes(ServerProcess& server) {
  return static_cast<double>(server.process().ResidentBytes()) / (1 << 20);
}

void MustSucceed(Code code, double /*seconds*/) { CHECK_EQ(code, Code::kOk); }

// The server's, for one call.
double CpuSecondsOf(const Workload& workload, ServerProcess& server) {
  const double before = server.process().CpuSeconds();
  Caller(server.address()).Start(workload, MustSucceed);
  return server.process().CpuSeconds() - before;
}

struct Tally {
  std::map<Code, int> codes;
  std::vector<double> seconds;

  Caller::Done Recorder() {
    return [this](Code code, double time) {
      ++codes[code];
      seconds.push_back(time);
    };
  }
  void ReportCodes(std::string_view name) const {
    for (const auto& [code, count] : codes) {
      Report(absl::StrCat(name, " that ended ", absl::StatusCodeToString(code)), count);
    }
  }
  double Failed() { return static_cast<double>(seconds.size()) - codes[Code::kOk]; }
  double P99Milliseconds() {
    std::ranges::sort(seconds);
    return 1e3 * seconds[seconds.size() * 99 / 100];
  }
};

void Rate() {
  absl::PrintF("Rate, with %d calls in flight\n", kInFlight);
  ServerProcess server;
  std::vector<Workload> workloads = Small();
  workloads.insert(workloads.begin(), Empty());
  // Turns of half a second, so that a change in the machine's load touches all alike.
  constexpr int kTurns = 6;
  std::vector<double> rates(workloads.size());
  std::vector<double> cpu_seconds(workloads.size());  // For a call, on both sides.
  const auto cpu = [&] {
    return server.process().CpuSeconds() + static_cast<double>(std::clock()) / CLOCKS_PER_SEC;
  };
  Caller caller(server.address());
  for (int turn = 0; turn < kTurns; ++turn) {
    for (size_t i = 0; i < workloads.size(); ++i) {
      const double start = Now();
      const double cpu_before = cpu();
      int calls = 0;
      for (; Now() < start + 0.5; ++calls) {
        caller.WaitForFewerThan(kInFlight);
        caller.Start(workloads[i], MustSucceed);
      }
      caller.WaitForFewerThan(1);
      rates[i] += calls / (Now() - start) / kTurns;
      cpu_seconds[i] += (cpu() - cpu_before) / calls / kTurns;
    }
  }
  Report("empty calls a second", rates[0]);
  for (size_t i = 1; i < workloads.size(); ++i) {
    AtLeast(absl::StrCat("small ", workloads[i].name, ", as a share of that"), rates[i] / rates[0],
            0.5);
  }
  for (size_t i = 0; i < workloads.size(); ++i) {
    Report(absl::StrCat("CPU us a call, with the caller's: ", workloads[i].name),
           1e6 * cpu_seconds[i]);
  }
}

void Overload() {
  constexpr double kSeconds = 24;
  constexpr double kProbesPerSecond = 100;
  absl::PrintF("Ten times the heavy calls that the cores can plan, for %g s\n", kSeconds);
  ServerProcess server;
  const std::vector<Workload> heavy = Heavy();
  const std::vector<Workload> small = Small();
  const Workload empty = Empty();
  double mean_seconds = 0;
  for (const Workload& workload : heavy) {
    CpuSecondsOf(workload, server);  // Warms up.
    mean_seconds += CpuSecondsOf(workload, server) / static_cast<double>(heavy.size());
  }
  const double rate = 10 * server.Metric("shardplan_cores") / mean_seconds;

  Tally flood;
  Tally plans;
  Tally checks;
  std::vector<double> peaks(3);  // In each third of the time. The queues fill in the first.
  {
    Caller flooder(server.address());
    Caller prober(server.address());
    const double start = Now();
    for (int floods = 0, probes = 0;; Sleep(0.001)) {
      const double time = Now() - start;
      if (time >= kSeconds) break;
      for (; floods < time * rate; ++floods) {
        flooder.Start(heavy[floods % heavy.size()], flood.Recorder());
      }
      for (; probes < time * kProbesPerSecond; ++probes) {
        prober.Start(small[probes % small.size()], plans.Recorder());
        if (probes % 5 != 0) continue;
        prober.Start(empty, checks.Recorder());
        double& peak = peaks[static_cast<int>(3 * time / kSeconds)];
        peak = std::max(peak, ResidentMebibytes(server));
      }
    }
  }
  flood.ReportCodes("heavy calls");
  AtMost("heavy calls that failed other than as UNAVAILABLE",
         flood.Failed() - flood.codes[Code::kUnavailable], 0);
  AtMost("small calls' p99, ms", plans.P99Milliseconds(), 50);
  Report("health checks' p99, ms", checks.P99Milliseconds());
  AtMost("small calls and health checks that failed", plans.Failed() + checks.Failed(), 0);
  Report("peak memory in the second third, MiB", peaks[1]);
  AtMost("in the last third, over that", peaks[2] / peaks[1], 1.1);
  AtMost("exit code after SIGTERM", server.Stop(SIGTERM).exit_code, 0);
}

void Soak() {
  constexpr int kCalls = 100'000;
  absl::PrintF("%d mixed calls, after %d to warm up\n", kCalls, kCalls / 5);
  ServerProcess server;
  const std::vector<Workload> small = Small();
  const std::vector<Workload> assorted = Assorted();
  const std::vector<Workload> heavy = Heavy();
  Tally tally;
  Caller caller(server.address());
  const auto run = [&](int calls) {
    for (int i = 0; i < calls; ++i) {
      caller.WaitForFewerThan(kInFlight);
      if (i % 500 == 1) {
        caller.Start(heavy[i / 500 % heavy.size()], tally.Recorder(), /*timeout_seconds=*/0.02);
      } else if (i % 20 == 0) {
        caller.Start(assorted[i / 20 % assorted.size()], tally.Recorder());
      } else {
        caller.Start(small[i % small.size()], tally.Recorder());
      }
    }
    caller.WaitForFewerThan(1);
    WaitUntil([&] { return server.Metric("shardplan_running_calls") == 0; });
    return std::pair(ResidentMebibytes(server), server.Metric("shardplan_heap_bytes") / (1 << 20));
  };
  // Each thread's arena keeps what its largest call took. That is no growth, but could hide some.
  for (int left = 16 * static_cast<int>(server.Metric("shardplan_cores")); left > 0; --left) {
    caller.WaitForFewerThan(kInFlight / 2);
    caller.Start(heavy[0], MustSucceed);
  }
  const auto [resident_before, used_before] = run(kCalls / 5);
  const double threads_before = server.Metric("process_threads");
  const auto [resident, used] = run(kCalls);
  const double new_threads = std::max(0.0, server.Metric("process_threads") - threads_before);
  tally.ReportCodes("calls");
  Report("resident memory before, MiB", resident_before);
  AtMost("resident memory after, over that", resident / resident_before, 1.1);
  Report("heap in use before, MiB", used_before);
  // glibc counts a thread's cache of freed blocks, up to a quarter of a MiB, as in use.
  Report("threads that gRPC added", new_threads);
  AtMost("growth of the heap in use, MiB", used - used_before, 1 + new_threads / 4);
}

// The CPU time that the server spends on a call after it is cancelled, `into` seconds of CPU time
// after it has arrived.
double CpuSecondsAfterCancelling(const Workload& workload, double into, ServerProcess& server) {
  const auto cpu = [&] { return server.process().CpuSeconds(); };
  const double started = server.Metric("grpc_server_started_total");
  std::atomic<bool> answered = false;
  Caller caller(server.address());
  const auto cancel = caller.Start(workload, [&](Code, double) { answered = true; });
  WaitUntil([&] { return server.Metric("grpc_server_started_total") > started; });
  const double arrival = cpu();
  WaitUntil([&] { return answered || cpu() >= arrival + into; });
  const double cancelled = cpu();
  cancel();
  // A scrape takes CPU time itself, so it only confirms a silence.
  for (double last = cancelled;; last = cpu()) {
    Sleep(0.05);
    if (cpu() - last < 1e-4 && server.Metric("shardplan_running_calls") == 0) {
      return last - cancelled;
    }
  }
}

void Cancel(int nodes) {
  constexpr int kPoints = 8;
  absl::PrintF("CPU ms spent after a cancellation: the worst of %d moments in a call\n", kPoints);
  ServerProcess server;
  for (const Workload& workload : Huge(nodes)) {
    const double whole = CpuSecondsOf(workload, server);
    double worst = 0;
    for (int point = 0; point < kPoints; ++point) {
      worst = std::max(
          worst, CpuSecondsAfterCancelling(workload, whole * (point + 0.3) / kPoints, server));
    }
    AtMost(absl::StrFormat("%s (%.2f s)", workload.name, whole), 1e3 * worst, 50);
  }
}

}  // namespace
}  // namespace shardplan::load

int main(int argc, char** argv) {
  namespace load = shardplan::load;
  const std::map<std::string, void (*)()> parts = {
      {"rate", load::Rate},
      {"overload", load::Overload},
      {"soak", load::Soak},
      {"cancel", [] { load::Cancel(100'000); }},
      {"cancel-million", [] { load::Cancel(1'000'000); }}};
  std::vector<std::string> chosen(argv + 1, argv + argc);
  if (chosen.empty()) chosen = {"rate", "overload", "soak"};
  if (!std::ranges::all_of(chosen, [&](const std::string& name) { return parts.contains(name); })) {
    std::fputs("Usage: shardplan-load [rate|overload|soak|cancel|cancel-million...]\n", stderr);
    return 2;
  }
  for (const std::string& name : chosen) parts.at(name)();
  return load::missed_any ? 1 : 0;
}
