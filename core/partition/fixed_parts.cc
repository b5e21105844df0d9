#include "core/partition/fixed_parts.h"

#include <string_view>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "core/base/checks.h"
#include "core/base/errors.h"

namespace shardplan {
namespace {

absl::Status Claim(FixedId& owner, FixedId claimant, std::string_view field,
                   std::string_view name) {
  if (owner.valid() && owner != claimant) {
    return InvalidField(absl::StrCat(FixedField(claimant), ".", field),
                        absl::StrCat(Quoted(name), " is also in ", FixedField(owner)));
  }
  owner = claimant;
  return absl::OkStatus();
}

// `owners` has the first part that lists each device.
absl::Status ReadDevices(const v1::Part& proto, FixedId id, Table<DeviceId, FixedId>& owners,
                         Problem& problem) {
  const std::string field = FixedField(id) + ".devices";
  std::vector<DeviceId>& devices = problem.fixed_parts[id].devices;
  for (const int number : proto.devices()) {
    ABSL_RETURN_IF_ERROR(CheckRange(field, number, 0, owners.size() - 1));
    devices.emplace_back(number);
    if (!problem.cluster.devices[devices.back()].available) {
      return InvalidField(field, absl::StrCat("device ", number, " is in unavailable_devices"));
    }
  }
  if (devices.empty()) return absl::OkStatus();
  if (const FixedId other = owners[devices[0]]; other.valid() && problem.SharesDevices()) {
    if (problem.fixed_parts[other].devices == devices) return absl::OkStatus();
    return InvalidField(field, absl::StrCat("shares a device with ", FixedField(other),
                                            ", so both must list the same devices in one order"));
  }
  for (const DeviceId device : devices) {
    if (std::exchange(owners[device], id).valid()) {
      return InvalidField(field, absl::StrCat("device ", device.value(), " is listed twice"));
    }
  }
  if (problem.replicas != 0 && problem.replicas != proto.devices_size()) {
    return InvalidField(field, absl::StrCat("has ", proto.devices_size(),
                                            " devices, but the goal or an earlier "
                                            "part gives every part ",
                                            problem.replicas));
  }
  if (problem.workload.training && proto.devices_size() > problem.workload.micro_batches) {
    return InvalidField(field, "has more replicas than training.micro_batches can feed");
  }
  if (!problem.replicates_per_part) problem.replicas = proto.devices_size();
  return absl::OkStatus();
}

absl::Status ClaimModules(const v1::PartitionRequest& request, ModuleMatcher& matcher,
                          Problem& problem) {
  const Graph& graph = problem.graph;
  Table<ModuleId, FixedId> owners(graph.modules.size());
  for (const FixedId id : problem.fixed_parts.ids()) {
    for (const std::string& pattern : request.fixed_parts(id.value()).modules()) {
      ABSL_ASSIGN_OR_RETURN(const std::vector<ModuleId> matches,
                            matcher.Match(pattern, FixedField(id) + ".modules"));
      for (const ModuleId module : matches) {
        ABSL_RETURN_IF_ERROR(Claim(owners[module], id, "modules", graph.modules.path(module)));
      }
    }
  }
  for (const ModuleId module : graph.modules.ids()) {
    if (module == ModuleTree::kRoot) continue;
    if (const FixedId above = owners[graph.modules.parent(module)]; above.valid()) {
      ABSL_RETURN_IF_ERROR(Claim(owners[module], above, "modules", graph.modules.path(module)));
    }
  }
  for (const NodeId node : graph.nodes.ids()) {
    problem.fixed_of[node] = owners[graph.nodes[node].module];
  }
  return absl::OkStatus();
}

absl::Status ClaimNodes(const v1::PartitionRequest& request, Problem& problem) {
  const Graph& graph = problem.graph;
  absl::flat_hash_map<std::string_view, NodeId> ids(graph.nodes.size());
  for (const NodeId node : graph.nodes.ids()) ids.emplace(graph.nodes[node].name, node);
  for (const FixedId id : problem.fixed_parts.ids()) {
    for (const std::string& name : request.fixed_parts(id.value()).nodes()) {
      const auto found = ids.find(name);
      if (found == ids.end()) {
        return InvalidField(FixedField(id) + ".nodes",
                            absl::StrCat("the model has no node ", Quoted(name)));
      }
      ABSL_RETURN_IF_ERROR(Claim(problem.fixed_of[found->second], id, "nodes", name));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<ModuleId>> ModuleMatcher::Match(const std::string& pattern,
                                                           const std::string& field) {
  constexpr int64_t kMaxVisits = 50'000'000;
  constexpr size_t kMaxPatternBytes = 1024;
  if (absl::StrContains(pattern, '*')) visited_ += modules_.size();
  if (visited_ > kMaxVisits || pattern.size() > kMaxPatternBytes) {
    return LimitExceeded(field, absl::StrCat("a pattern may have ", kMaxPatternBytes,
                                             " bytes, and this model may have ",
                                             kMaxVisits / modules_.size(), " patterns with *"));
  }
  std::vector<ModuleId> matches = modules_.Match(pattern);
  if (!matches.empty()) return matches;
  return InvalidField(field,
                      absl::StrCat(Quoted(pattern), " matches no module; ",
                                   modules_.size() == 1
                                       ? "no node has one"
                                       : "a path here looks like " +
                                             Quoted(modules_.path(ModuleId(modules_.size() / 2)))));
}

std::string FixedField(FixedId fixed) { return absl::StrCat("fixed_parts[", fixed.value(), "]"); }

absl::StatusOr<RecomputePolicy> ReadRecompute(v1::Recompute recompute, std::string_view field,
                                              RecomputePolicy if_unspecified) {
  switch (recompute) {
    case v1::RECOMPUTE_UNSPECIFIED:
      return if_unspecified;
    case v1::NONE:
      return RecomputePolicy::kNever;
    case v1::FULL:
      return RecomputePolicy::kAlways;
    default:
      return InvalidField(field, "must be NONE or FULL");
  }
}

absl::Status ReadFixedParts(const v1::PartitionRequest& request, ModuleMatcher& matcher,
                            Problem& problem) {
  problem.fixed_of = Table<NodeId, FixedId>(problem.graph.nodes.size());
  if (request.fixed_parts().empty()) return absl::OkStatus();
  // Fusion's parts are kernels, so it may have one for each node.
  const int max_parts = problem.goal == Goal::kFusion ? kMaxNodes : kMaxParts;
  if (request.fixed_parts_size() > max_parts) {
    return LimitExceeded("fixed_parts", absl::StrCat("has over ", max_parts, " parts"));
  }
  if (problem.parts != 0 && request.fixed_parts_size() > problem.parts) {
    return InvalidField("fixed_parts",
                        absl::StrCat("has ", request.fixed_parts_size(),
                                     " parts, but throughput.parts is ", problem.parts));
  }
  Table<DeviceId, FixedId> owners(problem.cluster.devices.size());
  for (const v1::Part& proto : request.fixed_parts()) {
    const FixedId id = problem.fixed_parts.Add({});
    if (proto.nodes().empty() && proto.modules().empty()) {
      return InvalidField(FixedField(id), "is empty; give its nodes or its modules");
    }
    ABSL_RETURN_IF_ERROR(ReadDevices(proto, id, owners, problem));
    if (problem.goal == Goal::kLatency && !proto.devices().empty()) {
      const int cores = problem.cluster.TypeOf(DeviceId(proto.devices(0))).cores;
      ABSL_RETURN_IF_ERROR(CheckRange(FixedField(id) + ".threads", proto.threads(), 0, cores));
      problem.fixed_parts[id].threads = proto.threads();
    }
    ABSL_ASSIGN_OR_RETURN(
        const RecomputePolicy policy,
        ReadRecompute(proto.recompute(), FixedField(id) + ".recompute", problem.recompute));
    problem.fixed_parts[id].recompute = problem.workload.training ? policy : problem.recompute;
  }
  ABSL_RETURN_IF_ERROR(ClaimModules(request, matcher, problem));
  return ClaimNodes(request, problem);
}

}  // namespace shardplan
