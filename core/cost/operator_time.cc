#include "core/cost/operator_time.h"

#include <algorithm>
#include <array>

namespace shardplan {
namespace {

// The share of the simplest kernel's memory rate that a class reaches.
struct MemoryShare {
  double forward;
  double backward;
};

// In the order of `OperatorClass`.
constexpr auto kMemoryShares = std::to_array<MemoryShare>({
    {0.95, 0.95},
    {0.9, 0.37},
    {0.23, 0.19},
    {0.78, 0.75},
    {0.42, 0.42},
    {0.55, 0.42},
    {0.15, 0.17},
    {0.09, 0.055},
});
constexpr double kUpdateShare = 0.6;
// Of the rate of a large 16-bit matrix product.
constexpr double kConvolutionShare = 0.86;
constexpr double kFp8Share = 0.9;
// Rows that are not a multiple of 16 bytes fall back to kernels with narrower loads.
constexpr double kOddRowSlowdown = 5.5;
constexpr double kEvenRowSlowdown = 2.5;

double Seconds(double amount, const Rate& rate, double efficiency) {
  if (amount == 0 || rate.per_second == 0) return 0;
  return amount / (rate.peak ? rate.per_second * efficiency : rate.per_second);
}

double MemorySeconds(double bytes, double share, const Processor& processor) {
  return Seconds(bytes, processor.memory_bandwidth, share * processor.kernels.memory_efficiency);
}

double ArithmeticEfficiency(const Work& work, const KernelTraits& kernels) {
  if (work.operator_class == OperatorClass::kAttention) return kernels.attention_efficiency;
  if (work.operator_class == OperatorClass::kConvolution) {
    return kConvolutionShare * kernels.matmul_efficiency;
  }
  const double busy = work.outputs > 0 ? work.outputs / (work.outputs + kernels.idle_outputs) : 1;
  return kernels.matmul_efficiency * busy * (work.precision == Precision::kFp8 ? kFp8Share : 1);
}

double AlignmentSlowdown(const Work& work) {
  if (work.alignment == 8 || work.precision == Precision::kFp32) return 1;
  return work.alignment == 1 ? kOddRowSlowdown : kEvenRowSlowdown;
}

const Rate& ArithmeticRate(Precision precision, const Processor& processor) {
  if (precision == Precision::kFp8) return processor.fp8_flops;
  return precision == Precision::kFp32 ? processor.fp32_flops : processor.flops;
}

}  // namespace

double OperatorSeconds(const Work& work, const Processor& processor) {
  if (work.flops == 0 && work.bytes == 0) return 0;
  const KernelTraits& kernels = processor.kernels;
  const MemoryShare& share = kMemoryShares[std::to_underlying(work.operator_class)];
  const double arithmetic = Seconds(work.flops, ArithmeticRate(work.precision, processor),
                                    ArithmeticEfficiency(work, kernels));
  const double memory =
      MemorySeconds(work.bytes, work.backward ? share.backward : share.forward, processor);
  const double longer = std::max(arithmetic, memory);
  if (!processor.flops.peak || !processor.memory_bandwidth.peak) return longer;

  // Attention and convolutions have passes over memory of their own, which nothing hides.
  const double unhidden =
      work.operator_class == OperatorClass::kMatmul ? kernels.unhidden_share : 1;
  const double launches = work.backward && work.flops > 0 ? 2 : 1;
  return (longer + unhidden * std::min(arithmetic, memory)) * AlignmentSlowdown(work) +
         MemorySeconds(work.converted_bytes, 1, processor) + launches * kernels.launch_seconds;
}

double StreamSeconds(double bytes, const Processor& processor) {
  return MemorySeconds(bytes, kUpdateShare, processor);
}

double AccumulationSeconds(double bytes, const Processor& processor) {
  const bool from_catalog = processor.flops.peak && processor.memory_bandwidth.peak;
  return from_catalog ? MemorySeconds(2 * bytes, 1, processor) : 0;
}

}  // namespace shardplan
