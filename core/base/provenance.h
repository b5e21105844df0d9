#pragma once

#include <string>
#include <vector>

#include "core/base/fingerprint.h"
#include "core/base/version.h"
#include "shardplan/v1/provenance.pb.h"

namespace shardplan {

inline void DescribeProvenance(const Fingerprint& fingerprint,
                               const std::vector<std::string>& assumptions,
                               v1::Provenance& provenance) {
  provenance.set_planner_version(Version());
  provenance.set_fingerprint(fingerprint.Hex());
  provenance.mutable_assumptions()->Assign(assumptions.begin(), assumptions.end());
}

}  // namespace shardplan
