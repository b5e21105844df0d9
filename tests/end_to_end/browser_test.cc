// The CLI's pages in a real browser: the headless Chromium that SHARDPLAN_BROWSER names.
#include <cstdlib>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "client/cli/json.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "shardplan/v1/autotune.pb.h"
#include "shardplan/v1/partition.pb.h"
#include "tests/processes/process.h"
#include "tests/processes/scratch_folder.h"

namespace shardplan {
namespace {

using testing::HasSubstr;

class BrowserTest : public testing::Test {
 protected:
  void SetUp() override {
    if (browser_ == nullptr) GTEST_SKIP() << "set SHARDPLAN_BROWSER=chromium-headless-shell";
  }

  // Runs the CLI, and reads its answer and then its page.
  void Open(std::vector<std::string> words, google::protobuf::Message& response) {
    words.insert(words.begin(), {SHARDPLAN_CLI, "--json", "--report", scratch_.Path("plan.html")});
    const Outcome planned = Process(words).Wait();
    ASSERT_EQ(cli::ParseJson(planned.out, response), absl::OkStatus()) << planned.err;
    std::filesystem::copy(SHARDPLAN_SOURCE "/tests/end_to_end/inspect_report.html",
                          scratch_.Path("inspect.html"));
    // Chromium's sandbox does not start as root. It opens only these files, and resolves no name.
    const Outcome shown =
        Process({"/usr/bin/env", browser_, "--headless", "--no-sandbox", "--disable-gpu",
                 "--allow-file-access-from-files", "--host-resolver-rules=MAP * ~NOTFOUND",
                 "--user-data-dir=" + scratch_.Path("profile"), "--dump-dom",
                 "file://" + scratch_.Path("inspect.html")})
            .Wait();
    ASSERT_EQ(shown.exit_code, 0) << shown.err;
    const std::string_view start = "<pre id=\"facts\">";
    const size_t first = shown.out.find(start) + start.size();
    const std::string text =
        absl::StrReplaceAll(shown.out.substr(first, shown.out.find("</pre>") - first),
                            {{"&lt;", "<"}, {"&gt;", ">"}, {"&amp;", "&"}});
    for (const std::string_view line : absl::StrSplit(text, '\n')) {
      facts_.insert(absl::StrSplit(line, absl::MaxSplits(": ", 1)));
    }
    EXPECT_EQ(facts_["scripts and resources"], "0");
    EXPECT_EQ(facts_["overflows a desktop"], "false");
    EXPECT_EQ(facts_["overflows a phone"], "false");
  }

  // Of parts or candidates: each bar fills its capacity as far as its figures say.
  void ExpectBars(const auto& holders) {
    const std::vector<std::string> shares = absl::StrSplit(facts_["fullness"], ',');
    ASSERT_EQ(shares.size(), holders.size());
    for (int index = 0; index < holders.size(); ++index) {
      const v1::Memory& memory = holders[index].memory();
      EXPECT_NEAR(std::stod(shares[index]), 1.0 * memory.peak_bytes() / memory.capacity_bytes(),
                  0.002);
    }
    EXPECT_EQ(facts_["memory colours"], "5");
  }

  const char* const browser_ = std::getenv("SHARDPLAN_BROWSER");
  ScratchFolder scratch_;
  std::map<std::string, std::string> facts_;
};

TEST_F(BrowserTest, DrawsAPipelineToScale) {
  v1::PartitionResponse plan;
  const std::string request = SHARDPLAN_EXAMPLES "/llama3-8b.json";
  Open({"partition", request, "--devices=2xh100,2xl40s", "--parts=4", "--micro-batches=10"}, plan);
  EXPECT_EQ(facts_["sections"], "Stages,Memory,Timeline,Assumptions");
  EXPECT_THAT(facts_["contents"], HasSubstr("model.embed_tokens"));
  ExpectBars(plan.parts());
  EXPECT_EQ(facts_["passes"], "20,20,20,20");
  EXPECT_EQ(facts_["misplaced slices"], "0");
  EXPECT_EQ(facts_["misplaced names"], "0");
  EXPECT_EQ(facts_["zoom"], "4");
}

TEST_F(BrowserTest, DrawsZeroBubblesThreeKindsOfPass) {
  v1::PartitionResponse plan;
  const std::string request = SHARDPLAN_EXAMPLES "/llama3-8b.json";
  Open({"partition", request, "--devices=2xh200", "--parts=4", "--max-parts-per-device=2",
        "--schedule=zero-bubble", "--micro-batches=4"},
       plan);
  EXPECT_EQ(facts_["passes"], "24,24");
  EXPECT_EQ(facts_["misplaced slices"], "0");
}

TEST_F(BrowserTest, DrawsAutoTunesCandidates) {
  v1::AutoTuneResponse response;
  Open({"autotune", SHARDPLAN_EXAMPLES "/autotune-llama3-70b.json"}, response);
  EXPECT_EQ(facts_["sections"], "Candidates,Step,Memory,Stages and settings,Assumptions");
  ExpectBars(response.candidates());
}

TEST_F(BrowserTest, NamesStayText) {
  const std::string name = "<img src=x onerror=alert(1)>&amp; größe.json";
  const std::string graph = scratch_.Write(name, R"({
    "tensors": [{"name": "t", "bytes": 1000}],
    "nodes": [{"name": "n", "module": "\"></td><script>alert(1)</script>", "outputs": ["t"]}]})");
  v1::PartitionResponse plan;
  Open({"partition", graph, "--devices=l4"}, plan);
  EXPECT_EQ(facts_["title"], name);
  EXPECT_THAT(facts_["contents"], HasSubstr("\"></td><script>alert(1)</script>"));
}

}  // namespace
}  // namespace shardplan
