#include "tests/processes/process.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <ctime>
#include <fstream>

#include "absl/log/check.h"

namespace shardplan {
namespace {

std::string ReadUntil(std::FILE* file, int end) {
  std::string text;
  for (int c = 0; (c = std::fgetc(file)) != EOF && c != end;) text.push_back(static_cast<char>(c));
  return text;
}

void Rewind(std::FILE* file) { PCHECK(std::fseek(file, 0, SEEK_SET) == 0); }

}  // namespace

// Only standard output is a pipe, so that no two streams can wait for each other.
Process::Process(std::vector<std::string> command, std::string_view input) : err_(std::tmpfile()) {
  std::FILE* in = std::tmpfile();
  std::array<int, 2> out = {};
  PCHECK(in != nullptr && err_ != nullptr && pipe2(out.data(), O_CLOEXEC) == 0);
  PCHECK(std::fwrite(input.data(), 1, input.size(), in) == input.size());
  Rewind(in);
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);

  pid_ = fork();
  PCHECK(pid_ >= 0);
  if (pid_ == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(fileno(in), STDIN_FILENO);
    dup2(out[1], STDOUT_FILENO);
    dup2(fileno(err_), STDERR_FILENO);
    execv(arguments[0], arguments.data());
    _exit(127);
  }
  std::fclose(in);
  close(out[1]);
  out_ = fdopen(out[0], "r");
}

Process::~Process() {
  if (pid_ != 0) {
    Signal(SIGKILL);
    Wait();
  }
  std::fclose(out_);
  std::fclose(err_);
}

std::string Process::ReadLine() { return ReadUntil(out_, '\n'); }

void Process::Signal(int signal) const {
  CHECK_GT(pid_, 0) << "the process has ended";
  PCHECK(kill(pid_, signal) == 0);
}

double Process::CpuSeconds() const {
  clockid_t clock = 0;
  timespec time = {};
  CHECK(clock_getcpuclockid(pid_, &clock) == 0 && clock_gettime(clock, &time) == 0);
  return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
}

int64_t Process::StatusBytes(std::string_view key) const {
  std::ifstream status("/proc/" + std::to_string(pid_) + "/status");
  std::string word;
  while (status >> word && word != key) {
  }
  int64_t kibibytes = 0;
  CHECK(status >> kibibytes);
  return kibibytes * 1024;
}

Outcome Process::Wait() {
  CHECK_GT(pid_, 0) << "the process has ended";
  Outcome outcome;
  outcome.out = ReadUntil(out_, EOF);
  int status = 0;
  PCHECK(waitpid(pid_, &status, 0) == pid_);
  pid_ = 0;
  outcome.exit_code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  Rewind(err_);
  outcome.err = ReadUntil(err_, EOF);
  return outcome;
}

}  // namespace shardplan
