#include "tests/redistribute/tiles.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "absl/log/check.h"

namespace shardplan {
namespace {

Elements Counting(int64_t first, int64_t count) {
  Elements indices(count);
  std::iota(indices.begin(), indices.end(), first);
  return indices;
}

// Adds a minor dimension.
Elements Extended(const Elements& outer, int64_t length, const Elements& indices) {
  Elements elements;
  for (const int64_t element : outer) {
    for (const int64_t index : indices) elements.push_back(element * length + index);
  }
  return elements;
}

Elements IndicesOf(int64_t length, const v1::Layout::Dim& dim, const v1::Mesh& mesh,
                   const MeshPoint& point) {
  if (length == 0) return {};  // Any unit divides it.
  std::vector<int64_t> segments(dim.segments().begin(), dim.segments().end());
  if (segments.empty()) segments = {length};
  const int64_t unit = std::max<int64_t>(dim.unit(), 1);
  Elements indices;
  int64_t start = 0;
  for (const int64_t segment : segments) {
    Elements units = Counting(start / unit, segment / unit);
    for (const std::string& axis : dim.axes()) {
      const int64_t size = std::ranges::find(mesh.axes(), axis, &v1::Mesh::Axis::name)->size();
      const int64_t count = std::ssize(units);
      const int64_t shard = point.at.at(axis);
      Elements kept;
      for (int64_t i = 0; i < count; ++i) {
        const bool shared = dim.unit() > 0 && count < size;
        if (shared ? i == shard * count / size : i / ((count + size - 1) / size) == shard) {
          kept.push_back(units[i]);
        }
      }
      units = kept;
    }
    for (const int64_t index : Extended(units, unit, Counting(0, unit))) indices.push_back(index);
    start += segment;
  }
  return indices;
}

}  // namespace

std::vector<MeshPoint> PointsOf(const v1::Mesh& mesh) {
  std::vector<MeshPoint> points(1);
  for (const v1::Mesh::Axis& axis : mesh.axes()) {
    for (MeshPoint point : std::exchange(points, {})) {
      CHECK(!point.at.contains(axis.name())) << "two axes are named " << axis.name();
      for (int index = 0; index < axis.size(); ++index) {
        point.at[axis.name()] = index;
        points.push_back(point);
      }
    }
  }
  for (int i = 0; i < std::ssize(points); ++i) {
    points[i].device = mesh.devices().empty() ? i : mesh.devices(i);
  }
  return points;
}

std::vector<std::vector<int>> GroupsOf(const v1::Mesh& mesh, const AxisNames& axes) {
  std::map<std::map<std::string, int>, std::vector<int>> members;
  for (MeshPoint& point : PointsOf(mesh)) {
    for (const std::string& axis : axes) CHECK_EQ(point.at.erase(axis), 1U) << axis;
    members[point.at].push_back(point.device);
  }
  std::vector<std::vector<int>> groups;
  groups.reserve(members.size());
  for (const auto& [others, group] : members) groups.push_back(group);
  return groups;
}

std::map<int, Elements> TilesOf(const Lengths& shape, const v1::Mesh& mesh,
                                const v1::Layout& layout) {
  std::map<int, Elements> tiles;
  for (const MeshPoint& point : PointsOf(mesh)) {
    if (std::ranges::any_of(layout.at(), [&](const v1::Layout::Coordinate& only) {
          return point.at.at(only.axis()) != only.index();
        })) {
      continue;
    }
    Elements tile = {0};
    for (int i = 0; i < shape.size(); ++i) {
      const v1::Layout::Dim dim = i < layout.dims_size() ? layout.dims(i) : v1::Layout::Dim();
      tile = Extended(tile, shape[i], IndicesOf(shape[i], dim, mesh, point));
    }
    tiles[point.device] = tile;
  }
  return tiles;
}

Elements ElementsOf(const Lengths& shape, const v1::Transfer& box) {
  CHECK(box.offsets_size() == shape.size() && box.sizes_size() == shape.size());
  Elements elements = {0};
  for (int i = 0; i < shape.size(); ++i) {
    CHECK(box.offsets(i) >= 0 && box.sizes(i) > 0 && box.offsets(i) + box.sizes(i) <= shape[i]);
    elements = Extended(elements, shape[i], Counting(box.offsets(i), box.sizes(i)));
  }
  return elements;
}

}  // namespace shardplan
