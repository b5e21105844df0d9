// TLS between the real server and the C++ client, with certificates made by openssl.
#include <algorithm>
#include <filesystem>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "client/planner_client.h"
#include "core/base/errors.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/processes/scratch_folder.h"
#include "tests/processes/server_process.h"
#include "tests/processes/waiting.h"

namespace shardplan {
namespace {

using client::ClientOptions;
using client::PlannerClient;

class TlsTest : public testing::Test {
 protected:
  // Writes ca.pem into a folder, with server.pem and client.pem that it signs, and their keys.
  void Issue(const std::string& folder) const {
    std::filesystem::create_directory(scratch_.Path(folder));
    for (const std::string name : {"ca", "server", "client"}) {
      const std::string stem = scratch_.Path(absl::StrCat(folder, "/", name));
      std::vector<std::string> command = {"/usr/bin/env",
                                          "openssl",
                                          "req",
                                          "-x509",
                                          "-noenc",
                                          "-newkey",
                                          "ec",
                                          "-pkeyopt",
                                          "ec_paramgen_curve:P-256",
                                          "-subj",
                                          absl::StrCat("/CN=", folder, "-", name),
                                          "-keyout",
                                          stem + ".key",
                                          "-out",
                                          stem + ".pem"};
      if (name != "ca") {
        command.insert(command.end(), {"-CA", scratch_.Path(folder + "/ca.pem"), "-CAkey",
                                       scratch_.Path(folder + "/ca.key"), "-addext",
                                       "subjectAltName=IP:127.0.0.1,DNS:planner.test"});
      }
      const Outcome outcome = Process(command).Wait();
      ASSERT_EQ(outcome.exit_code, 0) << outcome.err;
    }
  }

  // As Kubernetes updates a mounted secret.
  void MakeLive(const std::string& folder) const {
    std::filesystem::create_directory_symlink(folder, scratch_.Path("next"));
    std::filesystem::rename(scratch_.Path("next"), scratch_.Path("live"));
  }

  std::string Flag(const std::string& name, const std::string& file) const {
    return absl::StrCat("--tls_", name, "=", scratch_.Path(file));
  }

  // Trusts one folder's authority, and shows another's certificate if one is named.
  ClientOptions Options(const std::string& trusted, const std::string& own = "") const {
    ClientOptions options;
    options.max_attempts = 1;
    options.tls_ca = scratch_.Path(trusted + "/ca.pem");
    if (!own.empty()) {
      options.tls_cert = scratch_.Path(own + "/client.pem");
      options.tls_key = scratch_.Path(own + "/client.key");
    }
    return options;
  }

  // Only the planner says that an empty request is invalid.
  static bool Reaches(const ServerProcess& server, const ClientOptions& options) {
    const PlannerClient planner = PlannerClient::Create(server.address(), options).value();
    return absl::IsInvalidArgument(planner.Partition({}, absl::InfiniteDuration()).status());
  }

  void SetUp() override {
    Issue("old");
    Issue("new");
    MakeLive("old");
  }

  ScratchFolder scratch_;
};

TEST_F(TlsTest, ServesOnlyCallersThatSpeakTlsAndTrustItsName) {
  const ServerProcess server({Flag("cert", "live/server.pem"), Flag("key", "live/server.key")});
  ClientOptions options = Options("old");
  EXPECT_TRUE(Reaches(server, options));
  options.tls_server_name = "planner.test";
  EXPECT_TRUE(Reaches(server, options));
  options.tls_server_name = "other.test";
  EXPECT_FALSE(Reaches(server, options));
  EXPECT_FALSE(Reaches(server, Options("new")));
  EXPECT_FALSE(Reaches(server, {}));
}

TEST_F(TlsTest, RequiresCallersCertificatesAndTakesNewFilesWhileServing) {
  const ServerProcess server({Flag("cert", "live/server.pem"), Flag("key", "live/server.key"),
                              Flag("client_ca", "live/ca.pem")});
  EXPECT_TRUE(Reaches(server, Options("old", "old")));
  EXPECT_FALSE(Reaches(server, Options("old")));
  EXPECT_FALSE(Reaches(server, Options("old", "new")));

  MakeLive("new");
  WaitUntil([&] { return Reaches(server, Options("new", "new")); });
  EXPECT_FALSE(Reaches(server, Options("new", "old")));
}

TEST_F(TlsTest, TheCommandLineSpeaksMutualTls) {
  const ServerProcess server({Flag("cert", "old/server.pem"), Flag("key", "old/server.key"),
                              Flag("client_ca", "old/ca.pem")});
  const auto plan = [&](std::vector<std::string> words) {
    const char* request = SHARDPLAN_EXAMPLES "/graph.json";
    words.insert(words.begin(), {SHARDPLAN_CLI, "partition", request, "--server", server.address(),
                                 "--max-attempts=1"});
    return Process(words).Wait();
  };
  const std::string ca = "--tls-ca=" + scratch_.Path("old/ca.pem");
  const std::string cert = "--tls-cert=" + scratch_.Path("old/client.pem");
  const std::string key = "--tls-key=" + scratch_.Path("old/client.key");
  EXPECT_THAT(plan({ca, cert, key}).out, testing::HasSubstr("Fingerprint"));
  EXPECT_EQ(plan({ca, cert, key, "--tls-server-name=planner.test"}).exit_code, 0);
  EXPECT_EQ(plan({ca, cert, key, "--tls-server-name=other.test"}).exit_code, 6);
  EXPECT_EQ(plan({ca}).exit_code, 6);
  EXPECT_EQ(plan({}).exit_code, 6);
  EXPECT_THAT(plan({ca, cert}).err, testing::HasSubstr("--tls-key: is required"));
  EXPECT_THAT(plan({"--max-attempts=6"}).err, testing::HasSubstr("--max-attempts: "));
  EXPECT_EQ(plan({ca, cert, key, "--report", scratch_.Path("old/client.key")}).exit_code, 2);
}

TEST_F(TlsTest, BadFilesEndStartUpInOneLine) {
  const auto expect_refusal = [&](const std::string& flag, const std::string& words) {
    const Outcome outcome =
        Process({SHARDPLAN_SERVER, "--listen=127.0.0.1:0", "--metrics_listen=127.0.0.1:0",
                 Flag("cert", "old/server.pem"), Flag("key", "old/server.key"), flag})
            .Wait();
    EXPECT_EQ(outcome.exit_code, 1);
    EXPECT_THAT(outcome.err, testing::ContainsRegex(words));
    EXPECT_EQ(std::ranges::count(outcome.err, '\n'), 1) << outcome.err;
  };
  expect_refusal(Flag("cert", "absent.pem"), "--tls_cert.*No such file");
  expect_refusal(Flag("cert", "old/server.key"), "--tls_cert.*PEM certificate");
  expect_refusal(Flag("key", "new/server.key"), "--tls_key.*key of --tls_cert");
  expect_refusal(Flag("client_ca", "old/ca.key"), "--tls_client_ca.*PEM certificate");
}

TEST_F(TlsTest, TheClientNamesABadOption) {
  const auto field_at_fault = [](const ClientOptions& options) {
    return DetailsOf(PlannerClient::Create("127.0.0.1:0", options).status()).field;
  };
  EXPECT_EQ(field_at_fault(Options("absent")), "tls_ca");
  ClientOptions options = Options("old", "old");
  options.tls_key.clear();
  EXPECT_EQ(field_at_fault(options), "tls_key");
}

}  // namespace
}  // namespace shardplan
