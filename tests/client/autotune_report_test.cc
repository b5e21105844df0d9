#include "client/cli/autotune_report.h"

#include <string>

#include "client/cli/views/autotune_page.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/testing/text_proto.h"

namespace shardplan::cli {
namespace {

TEST(AutoTuneReportTest, TheTableAndThePageSayWhereAndHowToLaunch) {
  const auto request = FromText<v1::AutoTuneRequest>(R"(inventory {
    hosts { devices { kind: "l40s" count: 2 } devices { kind: "b200" count: 3 } } })");
  const auto response = FromText<v1::AutoTuneResponse>(R"(candidates {
    parallelism { data: 2 pipeline: 2 } step_seconds: 1 tokens_per_second: 1234567
    mesh { devices: [0, 1, 2, 3] } stages { devices: [0, 1] } stages { devices: [2, 3] }
    launch { trainer_version: "trainer 1" arguments: ["--layout", "Et*3|t", "--name", "it's"] } })");
  for (const std::string& text :
       {AutoTuneReport(request, response), AutoTunePage("", request, response)}) {
    for (const char* words :
         {"1 more left idle", "l40s", "b200", "1,234,567",
          "Launch 4 ranks of trainer 1 with:", R"(--layout 'Et*3|t' --name 'it'\''s')"}) {
      EXPECT_THAT(text, testing::HasSubstr(words));
    }
  }
}

}  // namespace
}  // namespace shardplan::cli
