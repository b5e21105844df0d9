// The device catalog on the command line.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/options.h"
#include "shardplan/v1/inventory.pb.h"

namespace shardplan::cli {

// From --devices, --devices-per-host and --network. Each entry of --devices fills hosts of its own.
absl::StatusOr<v1::Inventory> ReadDeviceList(const Options& options,
                                             std::vector<std::string>& assumptions);

std::string CatalogTable();
absl::StatusOr<std::string> CatalogJson();

}  // namespace shardplan::cli
