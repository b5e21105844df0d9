#pragma once

#include <memory>

#include "prometheus/collectable.h"
#include "server/backend.h"

namespace shardplan::server {

// The metrics that are read at each scrape: the backend's load and limits, the release, and the
// usual process_* figures. `backend` must outlive the result.
std::shared_ptr<prometheus::Collectable> MakeGauges(const Backend& backend);

}  // namespace shardplan::server
