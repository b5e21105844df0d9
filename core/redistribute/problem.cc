#include "core/redistribute/problem.h"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "core/base/checks.h"
#include "core/base/errors.h"
#include "core/cost/communication.h"
#include "core/redistribute/move_reader.h"
#include "shardplan/v1/redistribute.pb.h"

namespace shardplan::redistribute {
namespace {

constexpr int kMaxMoves = 1 << 16;
constexpr int kMaxAxisNameBytes = 64;
constexpr Link kDefaultLink = {.bytes_per_second = 50e9, .latency_seconds = 10e-6};

absl::Status CheckAxes(NamedMesh given, int64_t& positions) {
  const auto& axes = given.mesh.axes();
  if (axes.size() > kMaxListedAxes) {
    return LimitExceeded(absl::StrCat(given.field, ".axes"),
                         absl::StrCat("is past the limit of ", kMaxListedAxes, " axes"));
  }
  for (int i = 0; i < axes.size(); ++i) {
    const auto field = [&](const char* leaf) {
      return absl::StrCat(given.field, ".axes[", i, "].", leaf);
    };
    const std::string& name = axes[i].name();
    if (name.empty() || name.size() > kMaxAxisNameBytes) {
      return InvalidField(field("name"), absl::StrCat("needs 1 to ", kMaxAxisNameBytes, " bytes"));
    }
    if (std::ranges::count(axes, name, &v1::Mesh::Axis::name) > 1) {
      return InvalidField(field("name"), absl::StrCat("two axes are named ", Quoted(name)));
    }
    if (axes[i].size() < 1) return OutOfRange(field("size"), axes[i].size(), 1, kMaxDevices);
    positions *= axes[i].size();
    if (positions > kMaxDevices) {
      return LimitExceeded(field("size"), absl::StrCat("brings the mesh past the limit of ",
                                                       kMaxDevices, " devices"));
    }
  }
  return absl::OkStatus();
}

// Its ranks are device numbers until `ReadMembers` renumbers them.
absl::StatusOr<Mesh> ReadMesh(NamedMesh given, int device_count, std::vector<std::string>& names) {
  int64_t positions = 1;
  ABSL_RETURN_IF_ERROR(CheckAxes(given, positions));
  const auto& devices = given.mesh.devices();
  const auto invalid = [&](const auto&... words) {
    return InvalidField(absl::StrCat(given.field, ".devices"), absl::StrCat(words...));
  };
  if (!devices.empty() && devices.size() != positions) {
    return invalid("lists ", devices.size(), " devices, but the axes have room for ", positions);
  }
  Mesh mesh;
  for (const v1::Mesh::Axis& axis : given.mesh.axes()) {
    if (axis.size() == 1) continue;
    mesh.axes.push_back({axis.size(), static_cast<int>(names.size())});
    names.push_back(axis.name());
  }
  std::vector<bool> seen(devices.empty() ? 0 : device_count);
  mesh.ranks.resize(positions);
  for (int position = 0; position < positions; ++position) {
    const int device = devices.empty() ? position : devices[position];
    if (device < 0 || device >= device_count) {
      return invalid("has device ", device, ", and devices are numbered 0 to ", device_count - 1);
    }
    if (!devices.empty()) {
      if (seen[device]) return invalid("has device ", device, " twice");
      seen[device] = true;
    }
    mesh.ranks[position] = Rank(device);
  }
  return mesh;
}

// Fills the network's members, and returns each device's rank.
std::vector<Rank> ReadMembers(const std::optional<Cluster>& cluster, Problem& problem) {
  const std::array meshes = {&problem.source_mesh, &problem.target_mesh};
  std::vector<Rank> rank_of(
      1 + std::max(std::ranges::max(meshes[0]->ranks), std::ranges::max(meshes[1]->ranks)).value());
  for (const Mesh* mesh : meshes) {
    for (const Rank device : mesh->ranks) rank_of[device.value()] = device;
  }
  Network& network = problem.network;
  network.members.Reserve(std::max(meshes[0]->ranks.size(), meshes[1]->ranks.size()));
  network.host_count = 0;
  HostId last_host;
  for (Rank& rank : rank_of) {
    if (!rank.valid()) continue;
    const Device device =
        cluster ? cluster->devices[DeviceId(rank.value())] : Device{DeviceTypeId(0), HostId(0)};
    network.host_count += std::exchange(last_host, device.host) != device.host;
    network.any_lost |= !device.available;
    rank = network.members.Add({.device = rank.value(),
                                .host = HostId(network.host_count - 1),
                                .type = device.type,
                                .lost = !device.available});
  }
  for (Mesh* mesh : meshes) {
    for (Rank& rank : mesh->ranks) rank = rank_of[rank.value()];
  }
  return rank_of;
}

absl::Status CheckHardware(const Cluster& cluster, const Problem& problem, NamedMesh target) {
  const Table<Rank, Member>& members = problem.network.members;
  for (const Rank rank : problem.target_mesh.ranks) {
    if (!members[rank].lost) continue;
    return InvalidField(
        target.field,
        absl::StrCat(
            "the target needs device ", members[rank].device,
            ", which the inventory lists as unavailable; list survivors in target_mesh.devices"));
  }
  const DeviceTypeId type = cluster.FirstWithoutLink(
      std::views::transform(members, [](const Member& member) { return DeviceId(member.device); }));
  if (!type.valid()) return absl::OkStatus();
  return cluster.MissingFigure(type, "link", "to time transfers inside a host");
}

absl::Status ReadDeviceLists(const v1::RedistributeRequest& request, const Problem& problem,
                             const std::vector<Rank>& rank_of, Network& network) {
  const auto find = [&](int device) {
    return device >= 0 && device < std::ssize(rank_of) ? rank_of[device] : Rank();
  };
  if (!request.lost_devices().empty()) {
    Table<Rank, bool> in_source(network.members.size());
    for (const Rank rank : problem.source_mesh.ranks) in_source[rank] = true;
    for (const int device : request.lost_devices()) {
      if (!find(device).valid() || !in_source[find(device)]) {
        return InvalidField("lost_devices",
                            absl::StrCat("device ", device, " is not in source_mesh"));
      }
      network.members[find(device)].lost = network.any_lost = true;
    }
  }
  if (request.for_devices().empty()) return absl::OkStatus();
  for (const Rank rank : network.members.ids()) network.members[rank].listed = false;
  for (const int device : request.for_devices()) {
    if (!find(device).valid()) {
      return InvalidField("for_devices", absl::StrCat("device ", device, " is in neither mesh"));
    }
    network.members[find(device)].listed = true;
  }
  return absl::OkStatus();
}

absl::Status ReadOptions(const v1::RedistributeRequest& request, Problem& problem) {
  if (!v1::RedistributeRequest::Method_IsValid(request.method())) {
    return InvalidField("method", absl::StrCat(request.method(), " is not a known method"));
  }
  problem.collectives_only = request.method() == v1::RedistributeRequest::COLLECTIVES;
  if (request.has_memory_limit_bytes()) {
    if (request.memory_limit_bytes() < 0) return InvalidField("memory_limit_bytes", "is negative");
    problem.memory_limit_bytes = request.memory_limit_bytes();
  }
  if (request.has_fallback()) {
    ABSL_ASSIGN_OR_RETURN(problem.network.checkpoint_read,
                          ReadLink(request.fallback().read(), "fallback.read"));
    problem.checkpoint_is_same_step = request.fallback().same_step();
  }
  return absl::OkStatus();
}

absl::Status ReadMoves(const v1::RedistributeRequest& request, NamedMesh source, NamedMesh target,
                       const Cancellation& cancellation, std::vector<Move>& moves) {
  if (request.tensors().empty()) return InvalidField("tensors", "is empty; give at least one");
  absl::flat_hash_set<std::string_view> names;
  absl::flat_hash_map<std::string, int> move_of;
  v1::Move nameless;
  for (int index = 0; index < request.tensors_size(); ++index) {
    if (cancellation.cancelled()) return absl::CancelledError();
    const v1::Move& tensor = request.tensors(index);
    int found = static_cast<int>(moves.size());
    if (request.tensors_size() > 1) {
      if (!names.insert(tensor.name()).second) {
        return InvalidField(absl::StrCat("tensors[", index, "].name"),
                            absl::StrCat("two tensors are named ", Quoted(tensor.name())));
      }
      nameless = tensor;
      nameless.clear_name();
      found = move_of.try_emplace(nameless.SerializeAsString(), found).first->second;
    }
    if (found == kMaxMoves) {
      return LimitExceeded("tensors", absl::StrCat("is past the limit of ", kMaxMoves,
                                                   " unlike tensors; send them in several calls"));
    }
    if (found == std::ssize(moves)) {
      ABSL_ASSIGN_OR_RETURN(moves.emplace_back(), ReadMove(tensor, index, source, target));
    }
    moves[found].tensors.push_back(index);
  }
  return absl::OkStatus();
}

}  // namespace

bool Network::HasLostDevice(const Mesh& mesh) const {
  return any_lost && std::ranges::any_of(mesh.ranks, [&](Rank rank) { return members[rank].lost; });
}

DeviceType Network::SlowestOf(const std::vector<Rank>& ranks) const {
  DeviceType slowest;
  DeviceTypeId last;
  for (const Rank rank : ranks) {
    if (std::exchange(last, members[rank].type) == members[rank].type) continue;
    slowest.link = Slower(LocalLink(slowest), LocalLink(types[last]));
    slowest.network = Slower(slowest.network, types[last].network);
    if (types.size() == 1) break;
  }
  return slowest;
}

absl::StatusOr<Problem> ReadProblem(const v1::RedistributeRequest& request,
                                    std::vector<std::string>& assumptions,
                                    const Cancellation& cancellation) {
  Problem problem;
  ABSL_RETURN_IF_ERROR(ReadOptions(request, problem));
  std::optional<Cluster> cluster;
  if (request.has_inventory()) {
    std::vector<std::string> about_memory;  // No plan here depends on a device's capacity.
    ABSL_ASSIGN_OR_RETURN(cluster, ReadInventory(request.inventory(), about_memory));
  } else {
    assumptions.emplace_back(
        "With no inventory, all devices are in one host, with links of 50 GB/s and 10 us.");
  }
  if (!request.has_source_mesh()) return InvalidField("source_mesh", "is required");
  const int device_count = cluster ? cluster->devices.size() : kMaxDevices;
  const NamedMesh source = {request.source_mesh(), "source_mesh"};
  const NamedMesh target =
      request.has_target_mesh() ? NamedMesh{request.target_mesh(), "target_mesh"} : source;
  ABSL_ASSIGN_OR_RETURN(problem.source_mesh, ReadMesh(source, device_count, problem.axis_names));
  if (request.has_target_mesh()) {
    ABSL_ASSIGN_OR_RETURN(problem.target_mesh, ReadMesh(target, device_count, problem.axis_names));
  } else {
    problem.target_mesh = problem.source_mesh;
  }

  const std::vector<Rank> rank_of = ReadMembers(cluster, problem);
  if (cluster) {
    ABSL_RETURN_IF_ERROR(CheckHardware(*cluster, problem, target));
    problem.network.types = std::move(cluster->types);
  } else {
    problem.network.types[problem.network.types.Add({})].link = kDefaultLink;
  }
  ABSL_RETURN_IF_ERROR(ReadDeviceLists(request, problem, rank_of, problem.network));
  ABSL_RETURN_IF_ERROR(ReadMoves(request, source, target, cancellation, problem.moves));
  return problem;
}

}  // namespace shardplan::redistribute
