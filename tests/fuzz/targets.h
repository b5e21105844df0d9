#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "google/protobuf/message.h"
#include "tests/fuzz/checks.h"

namespace shardplan::fuzz {

// Something to fuzz. Its inputs are serialised messages.
struct Target {
  std::string_view name;
  std::string_view message_type;
  bool (*check)(std::string_view bytes, const Cancellation& cancellation);

  const google::protobuf::Message& Prototype() const;
  // The inputs in seeds/NAME.txt, each of which has a plan.
  std::vector<std::string> Seeds() const;
  // Those from the tests' random generators, many of which have none.
  std::vector<std::string> RandomSeeds() const;
  // The inputs in findings/NAME.txt, each of which once failed the check.
  std::vector<std::string> Findings() const;
  // An input as those files have it.
  std::string Text(std::string_view bytes) const;
};

inline constexpr auto kTargets = std::to_array<Target>({
    {"partition", "shardplan.v1.PartitionRequest", CheckPartition},
    {"redistribute", "shardplan.v1.RedistributeRequest", CheckRedistribute},
    {"autotune", "shardplan.v1.AutoTuneRequest", CheckAutoTune},
    {"onnx", "onnx.ModelProto", CheckOnnx},
});

}  // namespace shardplan::fuzz
