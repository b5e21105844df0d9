// libFuzzer's entry points: shardplan-fuzz --target=NAME CORPUS [LIBFUZZER_FLAG...]
// With a folder for CORPUS, it first writes the target's seeds there. With a file, it replays it.
#include <sys/time.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <memory>
#include <string>
#include <string_view>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "gtest/gtest.h"
#include "tests/fuzz/mutator.h"
#include "tests/fuzz/targets.h"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace shardplan::fuzz {
namespace {

using google::protobuf::Message;

// An input that takes more of the processor is cancelled and not kept. That keeps the corpus quick,
// and stops the searches at all sorts of points.
constexpr int kPatienceMicroseconds = 200'000;

const Target* target = nullptr;
const Mutator* mutator = nullptr;
bool replays_file = false;
std::atomic<Cancellation*> running = nullptr;

void CancelAfter(int microseconds) {
  const itimerval timer = {.it_interval = {}, .it_value = {.tv_sec = 0, .tv_usec = microseconds}};
  CHECK_EQ(setitimer(ITIMER_VIRTUAL, &timer, nullptr), 0);
}

std::string_view View(const uint8_t* data, size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

// Empty if the bytes are no such message.
std::unique_ptr<Message> Parse(const uint8_t* data, size_t size) {
  std::unique_ptr<Message> message(target->Prototype().New());
  if (!message->ParseFromString(View(data, size))) message->Clear();
  return message;
}

// The size written, or 0 if it does not fit.
size_t Write(const Message& message, uint8_t* data, size_t max_size) {
  const size_t size = message.ByteSizeLong();
  return size <= max_size && message.SerializeToArray(data, static_cast<int>(size)) ? size : 0;
}

}  // namespace

extern "C" int LLVMFuzzerInitialize(const int* argc, char*** argv) {
  for (const Target& each : kTargets) {
    if (*argc > 2 && (*argv)[1] == absl::StrCat("--target=", each.name)) target = &each;
  }
  if (target == nullptr) {
    std::cerr << "Usage: shardplan-fuzz --target=partition|redistribute|autotune|onnx CORPUS\n";
    std::exit(2);
  }
  std::vector<std::string> seeds = target->Seeds();
  for (const auto& more : {target->RandomSeeds(), target->Findings()}) {
    seeds.append_range(more);
  }
  mutator = new Mutator(target->Prototype(), seeds);
  const std::filesystem::path corpus = (*argv)[2];
  replays_file = !std::filesystem::is_directory(corpus);
  for (size_t index = 0; !replays_file && index < seeds.size(); ++index) {
    CHECK(std::ofstream(corpus / absl::StrCat("seed-", index)) << seeds[index]);
  }
  std::signal(SIGVTALRM, [](int /*signal*/) {
    if (Cancellation* cancellation = running) cancellation->Cancel();
  });
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (replays_file) std::cout << target->Text(View(data, size)) << '\n' << std::flush;
  Cancellation cancellation;
  running = &cancellation;
  if (!replays_file) CancelAfter(kPatienceMicroseconds);
  target->check(View(data, size), cancellation);
  CancelAfter(0);
  running = nullptr;
  if (testing::Test::HasFailure()) std::abort();
  return cancellation.cancelled() ? -1 : 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned seed) {
  Random random(seed);
  // The importer takes files, whose bytes may be anything.
  if (target->check == CheckOnnx && random.OneIn(8)) return LLVMFuzzerMutate(data, size, max_size);
  const std::unique_ptr<Message> message = Parse(data, size);
  mutator->Mutate(*message, random);
  return Write(*message, data, max_size);
}

extern "C" size_t LLVMFuzzerCustomCrossOver(const uint8_t* data, size_t size,
                                            const uint8_t* donor_data, size_t donor_size,
                                            uint8_t* out, size_t max_size, unsigned seed) {
  Random random(seed);
  const std::unique_ptr<Message> message = Parse(data, size);
  Mutator::Cross(*message, *Parse(donor_data, donor_size), random);
  return Write(*message, out, max_size);
}

}  // namespace shardplan::fuzz
