// shardplan-server as an operator meets it: with grpcurl, Prometheus and signals.
#include <algorithm>
#include <csignal>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/end_to_end/requests.h"
#include "tests/processes/process.h"
#include "tests/processes/server_process.h"
#include "tests/processes/waiting.h"

namespace shardplan {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

void ExpectRefusal(const std::vector<std::string>& flags, int exit_code, const std::string& word) {
  std::vector<std::string> command = {SHARDPLAN_SERVER, "--listen=127.0.0.1:0",
                                      "--metrics_listen=127.0.0.1:0"};
  command.append_range(flags);
  const Outcome outcome = Process(command).Wait();
  EXPECT_EQ(outcome.exit_code, exit_code);
  EXPECT_EQ(outcome.out, "");
  EXPECT_THAT(outcome.err, HasSubstr(word));
  EXPECT_EQ(std::ranges::count(outcome.err, '\n'), 1) << outcome.err;
}

class ServerTest : public testing::Test {
 protected:
  Outcome Call(const std::string& method, const std::string& json) {
    return Process({GRPCURL, "-plaintext", "-d", json, server_.address(), method}).Wait();
  }
  Outcome Partition(const std::string& json) {
    return Call("shardplan.v1.Planner/Partition", json);
  }
  std::string Describe(const std::string& symbol) {
    return Process({GRPCURL, "-plaintext", server_.address(), "describe", symbol}).Wait().out;
  }

  ServerProcess server_;
};

TEST_F(ServerTest, ListsItsServices) {
  EXPECT_EQ(Process({GRPCURL, "-plaintext", server_.address(), "list"}).Wait().out,
            "grpc.health.v1.Health\n"
            "grpc.reflection.v1.ServerReflection\n"
            "grpc.reflection.v1alpha.ServerReflection\n"
            "shardplan.v1.Planner\n");
}

TEST_F(ServerTest, DescribesTheApiWithItsComments) {
  EXPECT_THAT(Describe("shardplan.v1.Planner"), HasSubstr("// Splits a model into parts"));
  EXPECT_THAT(Describe("shardplan.v1.Link"), HasSubstr("// In each direction."));
}

TEST_F(ServerTest, AnswersBothVersionsOfReflection) {
  for (const char* version : {"v1", "v1alpha"}) {
    EXPECT_THAT(
        Call(absl::StrCat("grpc.reflection.", version, ".ServerReflection/ServerReflectionInfo"),
             R"({"list_services": ""})")
            .out,
        HasSubstr("shardplan.v1.Planner"));
  }
}

TEST_F(ServerTest, ReportsItsHealth) {
  const std::string check = "grpc.health.v1.Health/Check";
  EXPECT_THAT(Call(check, "{}").out, HasSubstr(R"("SERVING")"));
  EXPECT_THAT(Call(check, R"({"service": "shardplan.v1.Planner"})").out, HasSubstr(R"("SERVING")"));
  EXPECT_THAT(Call(check, R"({"service": "other"})").err, HasSubstr("NotFound"));
}

TEST_F(ServerTest, PlansFromShortJson) {
  const Outcome outcome = Partition(kTwoLayers);
  EXPECT_EQ(outcome.exit_code, 0) << outcome.err;
  EXPECT_THAT(outcome.out, AllOf(HasSubstr(R"("parts")"), HasSubstr(R"("lowerBound")")));
}

TEST_F(ServerTest, NamesTheFieldAtFaultInStandardDetails) {
  EXPECT_THAT(Partition(kNoHosts).err,
              AllOf(HasSubstr("Code: InvalidArgument"), HasSubstr("google.rpc.ErrorInfo"),
                    HasSubstr(R"("reason": "INVALID_FIELD")"), HasSubstr("google.rpc.BadRequest"),
                    HasSubstr(R"("field": "inventory.hosts")")));
}

TEST_F(ServerTest, CountsCallsFromZero) {
  const std::string labels =
      R"(grpc_method="Partition",grpc_service="shardplan.v1.Planner",grpc_type="unary"} )";
  const auto has_counts = [&](int planned, int refused) {
    return AllOf(
        HasSubstr(absl::StrCat("grpc_server_started_total{", labels, planned + refused, "\n")),
        HasSubstr(
            absl::StrCat("grpc_server_handling_seconds_count{", labels, planned + refused, "\n")),
        HasSubstr(
            absl::StrCat(R"(grpc_server_handled_total{grpc_code="OK",)", labels, planned, "\n")),
        HasSubstr(absl::StrCat(R"({grpc_code="InvalidArgument",)", labels, refused, "\n")));
  };
  EXPECT_THAT(server_.Scrape(), has_counts(0, 0));
  Partition(kTwoLayers);
  Partition(kTwoLayers);
  Partition(kNoHosts);
  EXPECT_THAT(server_.Scrape(), has_counts(2, 1));
}

TEST_F(ServerTest, MeasuresItsCallsAndItself) {
  Partition(kTwoLayers);
  Partition(kNoHosts);
  EXPECT_EQ(server_.Metric("shardplan_queue_wait_seconds_count"), 2);
  EXPECT_EQ(server_.Metric("shardplan_request_bytes_count"), 2);
  EXPECT_EQ(server_.Metric("shardplan_plan_gap_ratio_count"), 1);
  EXPECT_EQ(server_.Metric("shardplan_queue_depth"), 0);
  EXPECT_EQ(server_.Metric("shardplan_build_info{version="), 1);
  const auto resident = static_cast<double>(server_.process().ResidentBytes());
  EXPECT_NEAR(server_.Metric("process_resident_memory_bytes"), resident, resident / 2);
}

TEST_F(ServerTest, LogsALineForEachCallAndNoneOfItsText) {
  Partition(kTwoLayers);
  EXPECT_THAT(Partition(kTooBigForAnyDevice).err, HasSubstr("giant"));
  EXPECT_THAT(server_.Scrape(), Not(HasSubstr("giant")));
  const std::string log = server_.Stop(SIGTERM).err;
  EXPECT_EQ(std::ranges::count(log, '\n'), 2) << log;
  EXPECT_THAT(log, AllOf(HasSubstr(" method=Partition code=OK "),
                         HasSubstr(" code=FailedPrecondition reason="), Not(HasSubstr("giant"))));
}

TEST_F(ServerTest, RefusesToShareAPort) {
  ExpectRefusal({"--health_listen=" + server_.address()}, 1, "health on " + server_.address());
  ExpectRefusal({"--listen=" + server_.address()}, 1, "gRPC on " + server_.address());
  ExpectRefusal({"--metrics_listen=" + server_.metrics_address()}, 1,
                "metrics on " + server_.metrics_address());
}

TEST(ServerProcessTest, RefusesBadFlagsInOneLine) {
  ExpectRefusal({"--listen=50051"}, 2, "--listen takes HOST:PORT");
  ExpectRefusal({"--metrics_listen=127.0.0.1:99999"}, 2, "--metrics_listen takes HOST:PORT");
  ExpectRefusal({"--lisen=127.0.0.1:0"}, 2, "--lisen");
  ExpectRefusal({"serve"}, 2, "serve");
  ExpectRefusal({"--cores=0"}, 2, "--cores takes N from 1");
  ExpectRefusal({"--memory_mib=4GiB"}, 2, "--memory_mib takes N");
  ExpectRefusal({"--drain_delay=nan"}, 2, "--drain_delay takes SECONDS");
  ExpectRefusal({"--max_queued"}, 2, "--max_queued needs a value");
  // None of these may quietly serve in plain text.
  ExpectRefusal({"--tls_cert="}, 2, "--tls_cert takes FILE");
  ExpectRefusal({"--tls_key=key.pem"}, 2, "--tls_cert and --tls_key");
  ExpectRefusal({"--tls_client_ca=ca.pem"}, 2, "--tls_client_ca needs");
}

TEST(ServerProcessTest, ReportsNotServingButStillPlansDuringTheDrainDelay) {
  ServerProcess server({"--health_listen=127.0.0.1:0", "--drain_delay=1000"});
  const std::string line = server.process().ReadLine();
  const std::string health = line.substr(line.rfind(' ') + 1);
  const auto probe = [](const std::string& address) {
    return Process({SHARDPLAN_SERVER, "--probe=" + address}).Wait();
  };
  EXPECT_EQ(probe(health).exit_code, 0);
  EXPECT_EQ(probe(server.address()).exit_code, 0);

  server.process().Signal(SIGTERM);
  WaitUntil([&] { return probe(server.address()).exit_code == 1; });
  EXPECT_THAT(probe(health).err, HasSubstr("not serving"));
  EXPECT_THAT(Process({GRPCURL, "-plaintext", "-d", kTwoLayers, server.address(),
                       "shardplan.v1.Planner/Partition"})
                  .Wait()
                  .out,
              HasSubstr(R"("parts")"));
}

TEST(ServerProcessTest, DefaultsToLoopback) {
  const Outcome outcome = Process({SHARDPLAN_SERVER, "--help"}).Wait();
  EXPECT_EQ(outcome.exit_code, 0);
  EXPECT_THAT(outcome.out, AllOf(HasSubstr("127.0.0.1:50051"), HasSubstr("127.0.0.1:9464")));
}

TEST(ServerProcessTest, StopsCleanlyOnASignal) {
  for (const int signal : {SIGTERM, SIGINT}) {
    const Outcome outcome = ServerProcess().Stop(signal);
    EXPECT_EQ(outcome.exit_code, 0);
    EXPECT_EQ(outcome.err, "");
  }
}

}  // namespace
}  // namespace shardplan
