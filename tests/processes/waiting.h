#pragma once

#include <chrono>
#include <thread>

namespace shardplan {

// Tests wait for events, never for time: one that would miss an event hangs until ctest ends it.
template <typename Condition>
void WaitUntil(Condition condition) {
  while (!condition()) std::this_thread::sleep_for(std::chrono::milliseconds(2));
}

}  // namespace shardplan
