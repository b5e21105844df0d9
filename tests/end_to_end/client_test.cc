// The C++ client against a real server.
#include <string>

#include "client/cli/json.h"
#include "client/planner_client.h"
#include "core/base/errors.h"
#include "core/planner.h"
#include "gtest/gtest.h"
#include "tests/end_to_end/requests.h"
#include "tests/processes/server_process.h"

namespace shardplan {
namespace {

v1::PartitionRequest RequestOf(std::string_view json) {
  v1::PartitionRequest request;
  EXPECT_EQ(cli::ParseJson(json, request), absl::OkStatus());
  return request;
}

class ClientTest : public testing::Test {
 protected:
  absl::StatusOr<v1::PartitionResponse> Call(const v1::PartitionRequest& request) const {
    return client::PlannerClient(server_.address()).Partition(request, absl::InfiniteDuration());
  }

  ServerProcess server_;
};

TEST_F(ClientTest, GetsTheLibrarysOwnAnswer) {
  const v1::PartitionRequest request = RequestOf(kTwoLayers);
  EXPECT_EQ(Call(request).value().SerializeAsString(),
            Partition(request).value().SerializeAsString());
}

TEST_F(ClientTest, GetsTheLibrarysOwnRefusalsWithTheirDetails) {
  for (const char* json : {kNoHosts, kTooBigForAnyDevice}) {
    const absl::Status status = Call(RequestOf(json)).status();
    EXPECT_NE(DetailsOf(status).reason, "");
    EXPECT_EQ(status, Partition(RequestOf(json)).status());
  }
}

TEST_F(ClientTest, CarriesMessagesOverGrpcsDefaultLimitBothWays) {
  v1::PartitionRequest request = RequestOf(R"({
    "inventory": {"hosts": [{"devices": [{"kind": "h100-sxm"}]}]}, "inference": {}})");
  for (int i = 0; i < 30'000; ++i) {
    v1::Node& node = *request.mutable_graph()->add_nodes();
    node.set_name(std::string(200, 'n') + std::to_string(i));
    node.set_flops(1e9);
  }
  const absl::StatusOr<v1::PartitionResponse> plan = Call(request);
  ASSERT_EQ(plan.status(), absl::OkStatus());
  EXPECT_GT(plan->ByteSizeLong(), 4 << 20);
  EXPECT_EQ(plan->parts(0).nodes_size(), 30'000);
}

}  // namespace
}  // namespace shardplan
