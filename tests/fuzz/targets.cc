#include "tests/fuzz/targets.h"

#include <fstream>
#include <iterator>
#include <memory>

#include "absl/log/check.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "google/protobuf/text_format.h"
#include "tests/partition/random_requests.h"
#include "tests/testing/onnx/models.h"
#include "tests/testing/text_proto.h"

namespace shardplan::fuzz {
namespace {

using google::protobuf::Message;
using google::protobuf::TextFormat;

// Blank lines separate a file's inputs. They are in protobuf's text format, or in ONNX's.
std::vector<std::string> ReadInputs(const Target& target, std::string_view folder) {
  const std::string path = absl::StrCat(SHARDPLAN_FUZZ, "/", folder, "/", target.name, ".txt");
  std::ifstream file(path);
  CHECK(file) << "cannot read " << path;
  const std::string whole(std::istreambuf_iterator<char>(file), {});
  std::vector<std::string> inputs;
  for (const std::string_view text : absl::StrSplit(whole, "\n\n", absl::SkipWhitespace())) {
    if (target.check == CheckOnnx && absl::StrContains(text, "=>")) {
      inputs.push_back(OnnxFromText(std::string(text)));
    } else {
      const std::unique_ptr<Message> message(target.Prototype().New());
      CHECK(TextFormat::ParseFromString(text, message.get())) << text;
      inputs.push_back(message->SerializeAsString());
    }
  }
  return inputs;
}

std::vector<std::string> RandomPartitionRequests() {
  std::vector<std::string> inputs;
  for (const std::string_view goal : {
           "throughput {} training {}",
           "throughput {} inference {}",
           "throughput { replication: PER_PART } training {}",
           "throughput { replication: PER_PART } inference {}",
           "throughput { max_parts_per_device: 2 } training { schedule: INTERLEAVED }",
           "throughput { max_parts_per_device: 2 } training { schedule: ZERO_BUBBLE }",
           "throughput { max_parts_per_device: 3 } inference {}",
           "fit {} training {}",
           "fit { saturate: true } inference {}",
           "latency {} inference {}",
           "fusion { fusable_ops: 'x' } training {}",
           "fusion { fusable_ops: 'x' } inference {}",
           "fusion { fusable_ops: ['x', 'z'] max_nodes: 3 } inference {}",
       }) {
    for (int round = 0; round < 9; ++round) {
      // Large graphs reach the searches that follow where an exhaustive one is too long.
      const int scale = round < 6 ? 1 : 4;
      const RandomShape shape = {.training = absl::StrContains(goal, "training"),
                                 .several_hosts = round % 2 == 1,
                                 .replicas = round % 3 != 0,
                                 .extreme = round == 5,
                                 .max_nodes = (4 + round) * scale};
      v1::PartitionRequest request = RandomRequest(shape, inputs.size());
      for (v1::Host& host : *request.mutable_inventory()->mutable_hosts()) {
        for (v1::Device& device : *host.mutable_devices()) {
          device.set_memory_bytes(device.memory_bytes() * scale);
        }
      }
      request.MergeFrom(FromText<v1::PartitionRequest>(goal));
      inputs.push_back(request.SerializeAsString());
    }
  }
  return inputs;
}

}  // namespace

const Message& Target::Prototype() const {
  return *google::protobuf::MessageFactory::generated_factory()->GetPrototype(
      google::protobuf::DescriptorPool::generated_pool()->FindMessageTypeByName(message_type));
}

std::vector<std::string> Target::Seeds() const { return ReadInputs(*this, "seeds"); }

std::vector<std::string> Target::RandomSeeds() const {
  if (check == CheckPartition) return RandomPartitionRequests();
  std::vector<std::string> inputs;
  for (int schema = 0; check == CheckOnnx && schema < OnnxSchemaCount(); ++schema) {
    inputs.push_back(RandomOnnxNode(schema, schema));
  }
  return inputs;
}

std::vector<std::string> Target::Findings() const { return ReadInputs(*this, "findings"); }

std::string Target::Text(std::string_view bytes) const {
  const std::unique_ptr<Message> message(Prototype().New());
  if (!message->ParseFromString(bytes)) return "(not a message)";
  TextFormat::Printer printer;
  printer.SetSingleLineMode(true);
  printer.SetUseShortRepeatedPrimitives(true);
  std::string text;
  CHECK(printer.PrintToString(*message, &text));
  return text;
}

}  // namespace shardplan::fuzz
