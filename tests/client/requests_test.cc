#include "client/cli/requests.h"

#include <zlib.h>

#include <string>
#include <vector>

#include "absl/strings/str_split.h"
#include "client/cli/files.h"
#include "gmock/gmock.h"
#include "google/protobuf/util/message_differencer.h"
#include "gtest/gtest.h"
#include "tests/processes/scratch_folder.h"
#include "tests/testing/onnx/models.h"
#include "tests/testing/text_proto.h"

namespace shardplan::cli {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr char kConfig[] = R"({"model_type": "llama", "rope_scaling": null})";
constexpr char kGraph[] = R"({"name": "g", "nodes": [{"name": "only"}]})";

class RequestsTest : public testing::Test {
 protected:
  // `line` has the options, and "~" for a space within one.
  template <typename Request = v1::PartitionRequest>
  absl::StatusOr<Request> Read(const std::string& contents, const std::string& line) {
    const bool partitions = std::is_same_v<Request, v1::PartitionRequest>;
    std::vector<std::string> words = {"shardplan", partitions ? "partition" : "autotune",
                                      scratch_.Write("input", contents)};
    for (const std::string_view word : absl::StrSplit(line, ' ', absl::SkipEmpty())) {
      std::ranges::replace(words.emplace_back(word), '~', ' ');
    }
    std::vector<char*> argv;
    argv.reserve(words.size());
    for (std::string& word : words) argv.push_back(word.data());
    ABSL_ASSIGN_OR_RETURN(const Invocation invocation,
                          ParseCommandLine(static_cast<int>(argv.size()), argv.data()));
    Request request;
    assumptions_.clear();
    ABSL_RETURN_IF_ERROR(ReadRequest(invocation, request, assumptions_));
    return request;
  }

  ScratchFolder scratch_;
  std::vector<std::string> assumptions_;
};

template <typename Message>
void ExpectProto(const Message& message, const std::string& text) {
  EXPECT_TRUE(google::protobuf::util::MessageDifferencer::Equals(message, FromText<Message>(text)))
      << absl::StrCat(message);
}

TEST_F(RequestsTest, ADeviceListFillsHostsAndStatesItsDefaults) {
  const std::string hosts = R"(
    hosts { count: 2 devices { kind: "h100-sxm" count: 8 }
            network { bytes_per_second: 200e9 latency_seconds: 5e-6 } }
    hosts { count: 1 devices { kind: "h100-sxm" count: 4 }
            network { bytes_per_second: 100e9 latency_seconds: 5e-6 } }
    hosts { count: 1 devices { kind: "mi300x" count: 1 }
            network { bytes_per_second: 25e9 latency_seconds: 5e-6 } })";
  for (const char* line : {"--devices 20xh100-sxm,mi300x", "--devices 20~X~H100,~1×MI300X",
                           "--devices 20*NVIDIA~H100~80GB~HBM3 --devices 1xmi300x"}) {
    ExpectProto(Read(kGraph, line).value().inventory(), hosts);
    EXPECT_THAT(assumptions_, ElementsAre(HasSubstr("8 devices"), HasSubstr("200 Gb/s")));
  }
  for (const std::string rate : {"50GB/s", "400~Gbps", "0.4Tbps"}) {
    ExpectProto(Read(kGraph, "--devices 8xl4 --devices-per-host 2 --network " + rate)->inventory(),
                R"(hosts { count: 4 devices { kind: "l4" count: 2 }
                           network { bytes_per_second: 50e9 latency_seconds: 5e-6 } })");
    EXPECT_THAT(assumptions_, ElementsAre());
  }
}

TEST_F(RequestsTest, OptionsSetTheGoalAndTheWorkload) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"--goal fusion --max_nodes 4", "fusion { max_nodes: 4 }"},
      {"--goal latency", "latency {} inference {}"},
      {"--goal FIT --saturate --inference", "fit { saturate: true } inference {}"},
      {"--parts 8 --max-parts-per-device 2 --replication per-part --keep-whole a.*,b",
       R"(throughput { parts: 8 max_parts_per_device: 2 replication: PER_PART }
          keep_whole: ["a.*", "b"])"},
      {"--inference --micro-batch-size 4", "inference { micro_batch_size: 4 }"},
      {"--micro-batches 16 --micro-batch-size 2 --schedule ZERO_BUBBLE --recompute full",
       "training { micro_batches: 16 micro_batch_size: 2 schedule: ZERO_BUBBLE recompute: FULL }"},
  };
  for (const auto& [line, text] : cases) ExpectProto(Read("{}", line).value(), text);
  ExpectProto(Read(R"({"training": {"microBatches": 4, "schedule": "GPIPE"}})", "--micro-batches 8")
                  .value(),
              "training { micro_batches: 8 schedule: GPIPE }");
}

TEST_F(RequestsTest, TellsModelsApartByTheirContents) {
  const std::string inventory =
      scratch_.Write("hosts.json", "\xEF\xBB\xBF{\"hosts\": [{\"cpuCores\": 4}]}\r\n");
  const auto config = Read(kConfig, "--sequence-length 64 --dtype f16 --inventory " + inventory);
  EXPECT_EQ(config.value().transformer().hf_config().fields().size(), 2);
  EXPECT_EQ(config->transformer().sequence_length(), 64);
  EXPECT_EQ(config->transformer().dtype(), "f16");
  EXPECT_EQ(config->inventory().hosts(0).cpu_cores(), 4);
  EXPECT_EQ(Read(kGraph, "--goal fusion").value().graph().nodes(0).name(), "only");
  const auto job =
      Read<v1::AutoTuneRequest>(OnnxFromText("g (float[n] x) => (float[] y) { y = Relu(x) }"),
                                "--dim n=3 --dtype bf16 --devices l4 --global-batch-size 6");
  ExpectProto(job.value().job().graph().tensors(0),
              R"(name: "x" kind: INPUT shape: 3 dtype: "bf16")");
  EXPECT_EQ(job->job().global_batch_size(), 6);
}

TEST_F(RequestsTest, AMisspeltFieldIsBlamedOnTheRightKindOfFile) {
  EXPECT_THAT(Read(R"({"nodes": [{"nmae": "a"}]})", "").status().message(), HasSubstr("'nmae'"));
  EXPECT_THAT(Read(R"({"graph": {"nodes": [}})", "").status().message(),
              HasSubstr("@ graph.nodes"));
  EXPECT_THAT(Read(R"({"graph": {"ndoes": []}})", "").status().message(), HasSubstr("'ndoes'"));
  EXPECT_THAT(Read("{\"model_type\": \"llama\",\n]", "").status().message(), HasSubstr("near 2:"));
}

TEST_F(RequestsTest, AFileForAnotherUseIsToldApartFromAMisspeltOne) {
  EXPECT_THAT(Read(R"({"job": {}})", "").status().message(), HasSubstr("for shardplan autotune"));
  EXPECT_THAT(Read(R"({"hosts": []})", "").status().message(), HasSubstr("with --inventory"));
  EXPECT_THAT(Read<v1::AutoTuneRequest>(R"({"fit": {}})", "").status().message(),
              HasSubstr("for shardplan partition"));
  const std::string moves = scratch_.Write("moves.json", R"({"source_mesh": {}})");
  EXPECT_THAT(Read(kGraph, "--inventory " + moves).status().message(),
              HasSubstr("moves.json: is a request for shardplan redistribute"));
  EXPECT_THAT(Read(std::string("PK\3\4\0\0", 6), "").status().message(),
              HasSubstr("neither an ONNX model nor JSON"));
}

TEST_F(RequestsTest, AnEnumIsInEitherCaseAndAWrongOneGivesItsPlace) {
  ExpectProto(Read(R"({"training": {"schedule": "gpipe"}})", "").value(),
              "training { schedule: GPIPE }");
  EXPECT_THAT(Read(R"({"fixedParts": [{"recompute": "full"}, {"recompute": "all"}]})", "")
                  .status()
                  .message(),
              HasSubstr(R"(fixedParts[1].recompute: is "all"; it must be one of NONE, )"));
  EXPECT_THAT(Read(R"({"nodes": [], "tensors": [{"kind": "weight"}]})", "").status().message(),
              HasSubstr("tensors[0].kind: "));
  EXPECT_THAT(Read("\r\n", "").status().message(), HasSubstr("input: is empty"));
}

TEST_F(RequestsTest, ReadsGzipAndNoticesItsEndMissing) {
  const std::string path = scratch_.Path("graph.gz");
  gzFile file = gzopen(path.c_str(), "wb");
  gzputs(file, kGraph);
  gzclose(file);
  EXPECT_EQ(ReadFile(path).value(), kGraph);
  std::filesystem::resize_file(path, std::filesystem::file_size(path) - 4);
  EXPECT_THAT(ReadFile(path).status().message(), HasSubstr("cut short"));
}

TEST_F(RequestsTest, NoOptionIsIgnoredOrGuessedAt) {
  const std::vector<std::array<std::string, 3>> cases = {{
      {kGraph, "", "--devices"},
      {kGraph, "--devices 8xa100", "a100-sxm-40gb, a100-sxm-80gb"},
      {kGraph, "--devices 0xl4", "such as 16x"},
      {kGraph, "--devices 8", "such as 16x"},
      {kGraph, "--devices h100:8", "after a count"},
      {kGraph, "--devices l4 --network 400", "400GB/s"},
      {kGraph, "--devices l4 --inventory file", "not both"},
      {kGraph, "--network 1GB/s", "only for --devices"},
      {kGraph, "--dim n=1", "only for an ONNX model"},
      {kGraph, "--dtype bf16", "--dtype is only"},
      {kGraph, "--goal fastest", "throughput, fit, latency, fusion"},
      {kGraph, "--goal fit --parts 2", "only for --goal throughput"},
      {kGraph, "--max-nodes 2", "only for --goal fusion"},
      {kGraph, "--saturate", "only for --goal fit"},
      {kGraph, "--inference --micro-batches 4", "only for training"},
      {kGraph, "--parts 2.5", "whole number"},
      {kGraph, "--trainer megatron", "only for autotune"},
      {kGraph, "--report --json", "a file's name"},
      {kGraph, "--parts", "needs a value"},
      {kConfig, "--devices l4", "--sequence-length is required"},
      {"\x08", "--dim batch", "batch=8"},
  }};
  for (const auto& [contents, line, words] : cases) {
    const absl::Status status = Read(contents, line).status();
    EXPECT_TRUE(IsBadUsage(status)) << line << ": " << status;
    EXPECT_THAT(status.message(), HasSubstr(words));
  }
}

}  // namespace
}  // namespace shardplan::cli
