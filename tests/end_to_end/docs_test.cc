// Runs the commands that the README and the manual show, and follows their links.
#include <algorithm>
#include <filesystem>
#include <regex>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "client/cli/files.h"
#include "gmock/gmock.h"
#include "tests/processes/scratch_folder.h"
#include "tests/processes/server_process.h"
#include "tests/testing/onnx/models.h"

namespace shardplan {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> ManualPages() {
  std::vector<fs::path> pages = {SHARDPLAN_SOURCE "/README.md"};
  for (const auto& entry : fs::directory_iterator(SHARDPLAN_SOURCE "/docs")) pages.push_back(entry);
  return pages;
}

std::vector<std::string> LinesOfPage(const fs::path& page) {
  return absl::StrSplit(cli::ReadFile(page).value(), '\n');
}

// The commands in its `sh` blocks. One goes on past a backslash, or inside single quotes.
std::vector<std::string> CommandsOfPage(const fs::path& page) {
  std::vector<std::string> commands;
  bool in_block = false;
  bool goes_on = false;
  for (const std::string& line : LinesOfPage(page)) {
    if (line.starts_with("```")) {
      in_block = line == "```sh";
    } else if (in_block && !line.starts_with('#')) {
      if (!goes_on) commands.emplace_back();
      absl::StrAppend(&commands.back(), line, "\n");
      goes_on = line.ends_with('\\') || std::ranges::count(commands.back(), '\'') % 2 == 1;
    }
  }
  return commands;
}

// What the pages take a reader to have.
void WriteReadersFiles(const ScratchFolder& folder) {
  fs::create_symlink(SHARDPLAN_EXAMPLES, folder.Path("examples"));
  folder.Write("config.json", R"({"model_type": "llama", "num_hidden_layers": 32,
    "hidden_size": 4096, "intermediate_size": 14336, "num_attention_heads": 32,
    "num_key_value_heads": 8, "vocab_size": 128256, "max_position_embeddings": 8192})");
  for (const auto& [name, dimensions] :
       {std::pair("model.onnx", "batch"), std::pair("gpt2.onnx", "batch,sequence")}) {
    folder.Write(name, OnnxFromText(absl::StrCat("g (float[", dimensions, R"(,2] x) => (y)
      <float[2,2] w = {1,2,3,4}> { h = MatMul(x, w) y = Relu(h) })")));
  }
}

TEST(DocsTest, EveryCallThatAPageShowsWorks) {
  const ServerProcess server;
  const ScratchFolder folder;
  WriteReadersFiles(folder);
  const std::regex program(R"(^(\S*/)?(shardplan|grpcurl) )");
  int calls = 0;
  for (const fs::path& page : ManualPages()) {
    for (const std::string& command : CommandsOfPage(page)) {
      std::smatch match;
      // Those that need certificates are for a server of the reader's own.
      if (!std::regex_search(command, match, program) || absl::StrContains(command, ".pem"))
        continue;
      const std::string script = absl::StrCat(
          "cd \"$1\" && \"$2\" ",
          absl::StrReplaceAll(match.suffix().str(), {{"127.0.0.1:50051", server.address()}}));
      const Outcome outcome = Process({"/bin/sh", "-c", script, "sh", folder.Path(),
                                       match[2] == "grpcurl" ? GRPCURL : SHARDPLAN_CLI})
                                  .Wait();
      EXPECT_EQ(outcome.exit_code, 0) << page << ": " << command << outcome.err;
      ++calls;
    }
  }
  EXPECT_GE(calls, 15);
}

// As GitHub names a heading.
std::string AnchorOf(std::string_view heading) {
  std::string anchor;
  for (const char letter : heading.substr(heading.find(' ') + 1)) {
    if (absl::ascii_isalnum(letter) || letter == '-' || letter == '_') anchor += letter;
    if (letter == ' ') anchor += '-';
  }
  return absl::AsciiStrToLower(anchor);
}

TEST(DocsTest, EveryLinkInsideTheRepositoryLeadsSomewhere) {
  const std::regex link(R"(\]\(([^):#]*)(#([^)]*))?\))");
  for (const fs::path& page : ManualPages()) {
    const std::string text = cli::ReadFile(page).value();
    for (std::sregex_iterator match(text.begin(), text.end(), link), end; match != end; ++match) {
      SCOPED_TRACE(page.string() + ": " + match->str());
      const fs::path target = match->str(1).empty() ? page : page.parent_path() / match->str(1);
      EXPECT_TRUE(fs::exists(target));
      if (match->str(3).empty() || !fs::exists(target)) continue;
      std::vector<std::string> anchors;
      for (const std::string& line : LinesOfPage(target)) {
        if (line.starts_with("##")) anchors.push_back(AnchorOf(line));
      }
      EXPECT_THAT(anchors, testing::Contains(match->str(3)));
    }
  }
}

}  // namespace
}  // namespace shardplan
