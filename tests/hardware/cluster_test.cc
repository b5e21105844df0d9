#include "core/hardware/cluster.h"

#include <string>
#include <vector>

#include "core/hardware/catalog.h"
#include "gtest/gtest.h"
#include "shardplan/v1/inventory.pb.h"
#include "tests/testing/refusals.h"
#include "tests/testing/text_proto.h"

namespace shardplan {
namespace {

absl::StatusOr<Cluster> Read(const char* text) {
  std::vector<std::string> assumptions;
  return ReadInventory(FromText<v1::Inventory>(text), assumptions);
}

TEST(ClusterTest, DevicesAreNumberedHostByHostAndLikeOnesShareAType) {
  const Cluster cluster = *Read(R"(
    hosts { count: 2 network { bytes_per_second: 300 } devices { kind: "l4" } devices { kind: "cpu" count: 2 } }
    hosts { count: 0 devices { kind: "h100-sxm" } }
    hosts { network { bytes_per_second: 100 } devices { kind: "NVIDIA L4" } })");
  ASSERT_EQ(cluster.devices.size(), 7);
  EXPECT_EQ(cluster.types.size(), 2);
  EXPECT_EQ(cluster.devices[DeviceId(3)].host, HostId(1));
  EXPECT_EQ(cluster.TypeOf(DeviceId(4)).processor.kind, "cpu");
  EXPECT_EQ(cluster.TypeOf(DeviceId(6)).network.bytes_per_second, 100);
}

TEST(ClusterTest, HeadroomAppliesOnlyToCatalogMemory) {
  const Cluster cluster = *Read(R"(
    memory_headroom: 0.5
    hosts { devices { kind: "h100-sxm" } devices { kind: "h100-sxm" memory_bytes: 1000 } })");
  EXPECT_EQ(cluster.TypeOf(DeviceId(0)).memory_bytes,
            FindInCatalog("h100-sxm")->usable_memory_bytes / 2);
  EXPECT_EQ(cluster.TypeOf(DeviceId(1)).memory_bytes, 1000);
}

TEST(ClusterTest, LikelySlipsBesideRealGpusAreWarnedOf) {
  const auto warnings = [](std::string_view hosts) {
    std::vector<std::string> assumptions;
    CHECK_OK(ReadInventory(FromText<v1::Inventory>(hosts), assumptions));
    std::erase_if(assumptions, [](const auto& note) { return !note.starts_with("Warning"); });
    return assumptions;
  };
  for (const auto& [hosts, words] :
       {std::pair("hosts { devices { kind: 'l4' memory_bytes: 24 } }", "memory_bytes is only 24"),
        {"hosts { devices { kind: 'l4' flops_per_second: 121 } }", "flops_per_second is only"},
        {"hosts { devices { kind: 'l4' count: 512 } }", "512 devices in one host"},
        {"hosts { devices { kind: 'l4' } network { bytes_per_second: 400 } }", "is only 400"},
        {"hosts { devices { kind: 'l4' } network { bytes_per_second: 1e9 latency_seconds: 5 } }",
         "latency of 5 seconds"}}) {
    EXPECT_THAT(warnings(hosts), testing::ElementsAre(testing::HasSubstr(words)));
  }
  EXPECT_THAT(warnings("hosts { devices { kind: 'toy' memory_bytes: 24 count: 512 } }"),
              testing::IsEmpty());
}

TEST(ClusterTest, BadInventoriesAreRefusedByField) {
  ExpectInvalid(Read("hosts { count: 0 devices {} }").status(), "inventory.hosts", "no device");
  ExpectInvalid(Read("hosts { count: 2 devices {} }").status(), "inventory.hosts[0].network",
                "several hosts");
  ExpectInvalid(Read("hosts { devices { count: -1 } }").status(),
                "inventory.hosts[0].devices[0].count", "-1");
  ExpectInvalid(Read("hosts { devices { link {} } }").status(),
                "inventory.hosts[0].devices[0].link.bytes_per_second", "is 0");
  ExpectInvalid(Read("hosts { devices { flops_per_second: nan } }").status(),
                "inventory.hosts[0].devices[0].flops_per_second", "nan");
  ExpectInvalid(Read("hosts { devices {} } unavailable_devices: 1").status(),
                "inventory.unavailable_devices[0]", "from 0 to 0");
  ExpectInvalid(Read("hosts { devices {} } memory_headroom: 10").status(),
                "inventory.memory_headroom", "to 1");
  ExpectRefusal(Read("hosts { count: 2000000000 devices { count: 2000000000 } }").status(),
                absl::StatusCode::kResourceExhausted, "inventory.hosts[0]", "131072 devices");
}

}  // namespace
}  // namespace shardplan
