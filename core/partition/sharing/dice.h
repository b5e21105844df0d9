#pragma once

#include <bit>
#include <cstdint>
#include <numbers>

namespace shardplan::sharing {

// Random choices that are the same on every machine, unlike the standard distributions and `log`.
class Dice {
 public:
  explicit Dice(uint64_t seed) : state_(seed) {}

  int Below(int64_t count) { return static_cast<int>((Next() >> 32) * count >> 32); }
  bool OneIn(int count) { return Below(count) == 0; }
  template <typename Range>
  auto Pick(const Range& choices) {
    return choices[Below(std::ssize(choices))];
  }
  // Close to exponentially distributed, with a mean of 1.
  double Exponential() {
    const uint64_t bits = Next() | 1;
    return std::numbers::ln2 *
           (std::countl_zero(bits) + static_cast<double>(bits & 0xffff) / 0x1p16);
  }

 private:
  // SplitMix64.
  uint64_t Next() {
    uint64_t bits = state_ += 0x9e3779b97f4a7c15;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return bits ^ (bits >> 31);
  }

  uint64_t state_;
};

}  // namespace shardplan::sharing
