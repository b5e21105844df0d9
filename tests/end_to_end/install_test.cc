// `cmake --install`, used from outside the checkout.
#include <filesystem>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "client/cli/files.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/processes/process.h"
#include "tests/processes/scratch_folder.h"
#include "tests/testing/onnx/models.h"

namespace shardplan {
namespace {

using testing::HasSubstr;
using testing::Not;

std::string Succeed(std::vector<std::string> command, std::string_view input = "") {
  const Outcome outcome = Process(std::move(command), input).Wait();
  EXPECT_EQ(outcome.exit_code, 0) << outcome.out << outcome.err;
  return outcome.out;
}

TEST(InstallTest, TheProgramsRunAndAnotherProjectLinksTheLibraries) {
  const ScratchFolder scratch;
  Succeed({CMAKE, "--install", SHARDPLAN_BUILD, "--prefix", scratch.Path("first")});
  const std::string prefix = scratch.Path("moved");
  std::filesystem::rename(scratch.Path("first"), prefix);

  // Each shared library comes from the installed tree or from the system.
  for (const char* program : {"/bin/shardplan", "/bin/shardplan-server"}) {
    const std::string loaded =
        Succeed({"/usr/bin/env", "-i", "LD_TRACE_LOADED_OBJECTS=1", prefix + program});
    EXPECT_THAT(loaded, HasSubstr("libprotobuf"));
    for (const std::string_view line : absl::StrSplit(loaded, '\n')) {
      if (!absl::StrContains(line, "=>")) continue;
      EXPECT_THAT(line, testing::AnyOf(HasSubstr("=> " + prefix), HasSubstr("=> /lib"),
                                       HasSubstr("=> /usr/lib")));
    }
  }
  for (const auto& entry : std::filesystem::recursive_directory_iterator(prefix)) {
    if (entry.path().extension() != ".cmake") continue;
    EXPECT_THAT(cli::ReadFile(entry.path()).value(), Not(HasSubstr(SHARDPLAN_SOURCE)));
  }

  Process server(
      {prefix + "/bin/shardplan-server", "--listen=127.0.0.1:0", "--metrics_listen=127.0.0.1:0"});
  const std::string line = server.ReadLine();
  const std::string address = line.substr(line.rfind(' ') + 1);
  const std::string model = OnnxFromText("g (float[4] x) => (float[] y) { [only] y = Relu(x) }");
  EXPECT_THAT(
      Succeed({prefix + "/bin/shardplan", "partition", "-", "--devices=l4", "--server", address},
              model),
      HasSubstr("Fingerprint"));

  std::filesystem::copy(SHARDPLAN_SOURCE "/tests/install", scratch.Path("consumer"));
  Succeed({CMAKE, "-S", scratch.Path("consumer"), "-B", scratch.Path("build"),
           absl::StrCat("-DCMAKE_CXX_COMPILER=", CXX_COMPILER),
           "-DCMAKE_PREFIX_PATH=" + prefix + ";" DEPENDENCY_PREFIX, "-G", CMAKE_GENERATOR,
           absl::StrCat("-DCMAKE_MAKE_PROGRAM=", MAKE_PROGRAM)});
  Succeed({CMAKE, "--build", scratch.Path("build")});
  EXPECT_EQ(Succeed({scratch.Path("build/consumer"), address}, model), "inventory.hosts only only");
}

}  // namespace
}  // namespace shardplan
