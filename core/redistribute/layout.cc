#include "core/redistribute/layout.h"

#include <algorithm>
#include <array>
#include <functional>
#include <numeric>

namespace shardplan::redistribute {
namespace {

// For each point of a grid, row-major: `base` plus each coordinate times its axis's weight.
std::vector<int32_t> WeightedSums(const Mesh& grid, const std::array<int32_t, kMaxAxes>& weights,
                                  int32_t base) {
  std::vector<int32_t> sums(grid.SizeOf(grid.all()), base);
  int filled = 1;
  for (int axis = grid.axis_count() - 1; axis >= 0; --axis) {
    const int end = filled * grid.axes[axis].size;
    for (int i = filled; i < end; ++i) sums[i] = sums[i - filled] + weights[axis];
    filled = end;
  }
  return sums;
}

void FactorAxis(Placement& placement, int axis, int major_size) {
  Mesh& mesh = placement.mesh;
  std::vector<AxisList> images(mesh.axes.size());
  for (int old = 0; old < mesh.axis_count(); ++old) {
    if (old <= axis) images[old].push_back(old);
    if (old >= axis) images[old].push_back(old + 1);
  }
  placement.layout = placement.layout.Mapped(images);
  const Axis major = {major_size, mesh.axes[axis].origin};
  mesh.axes[axis].size /= major_size;
  mesh.axes.insert(mesh.axes.begin() + axis, major);
}

}  // namespace

AxisSet SetOf(const AxisList& axes) {
  AxisSet set = 0;
  for (const int axis : axes) set |= Only(axis);
  return set;
}

AxisList ListOf(AxisSet axes) {
  AxisList list;
  for (; axes != 0; axes &= axes - 1) list.push_back(std::countr_zero(axes));
  return list;
}

std::vector<int32_t> Mesh::IndicesOver(const AxisList& over) const {
  std::array<int32_t, kMaxAxes> weights{};
  int32_t weight = SizeOf(SetOf(over));
  for (const int axis : over) weights[axis] = weight /= axes[axis].size;
  return WeightedSums(*this, weights, 0);
}

AxisSet Layout::Used() const {
  AxisSet used = SetOf(terms) | pending;
  for (const Dim& dim : dims) used |= SetOf(dim.axes);
  return used;
}

AxisList Layout::Listed() const {
  AxisList listed;
  for (const Dim& dim : dims) listed.insert(listed.end(), dim.axes.begin(), dim.axes.end());
  listed.insert(listed.end(), terms.begin(), terms.end());
  for (const int axis : ListOf(pending)) listed.push_back(axis);
  return listed;
}

Layout Layout::Mapped(std::span<const AxisList> images) const {
  const auto map = [&](const AxisList& axes) {
    AxisList mapped;
    for (const int axis : axes) {
      for (const int image : images[axis]) mapped.push_back(image);
    }
    return mapped;
  };
  Layout result = {.dims = {}, .terms = map(terms), .pending = SetOf(map(ListOf(pending)))};
  for (const Dim& dim : dims) result.dims.push_back({map(dim.axes), dim.style});
  return result;
}

int64_t Volume(std::span<const int64_t> shape) {
  return std::ranges::fold_left(shape, int64_t{1}, std::multiplies());
}

int64_t EvenShards(int64_t length, const Style& style) {
  for (const int64_t segment : style.segments) length = std::gcd(length, segment);
  return style.unit > 0 ? length / style.unit : length;
}

bool IsEven(int64_t length, const Dim& dim, const Mesh& mesh) {
  return dim.axes.empty() || EvenShards(length, dim.style) % mesh.SizeOf(SetOf(dim.axes)) == 0;
}

bool IsEven(const Shape& shape, const Layout& layout, const Mesh& mesh) {
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    if (!IsEven(shape[dim], layout.dims[dim], mesh)) return false;
  }
  return true;
}

int64_t LargestExtent(int64_t length, const AxisList& axes, const Style& style, const Mesh& mesh) {
  if (axes.empty()) return length;
  // Rounding up at each axis comes to the same as rounding up once.
  const int64_t unit = std::max<int64_t>(style.unit, 1);
  const int64_t stripe = unit * mesh.SizeOf(SetOf(axes));
  int64_t extent = 0;
  for (const int64_t segment : SegmentsOf(length, style)) {
    extent += (segment + stripe - 1) / stripe * unit;
  }
  return extent;
}

int64_t LargestTile(const Shape& shape, const Layout& layout, const Mesh& mesh) {
  int64_t volume = 1;
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    volume *= LargestExtent(shape[dim], layout.dims[dim].axes, layout.dims[dim].style, mesh);
  }
  return volume;
}

int DivideAxes(Placement& placement, int dim, int64_t shards) {
  int count = 0;
  for (const int axis : placement.layout.dims[dim].axes) {
    if (shards == 1) break;
    const int size = placement.mesh.axes[axis].size;
    ++count;
    if (shards % size != 0) {
      if (size % shards != 0) return -1;
      FactorAxis(placement, axis, static_cast<int>(shards));
      break;
    }
    shards /= size;
  }
  return count;
}

Placement Pinned(const Shape& shape, const Mesh& mesh, const Layout& layout,
                 std::span<const Coordinate> at) {
  if (at.empty()) return {shape, mesh, layout};
  AxisSet pinned = 0;
  int32_t first = 0;
  for (const auto [axis, index] : at) {
    pinned |= Only(axis);
    first += index * mesh.StrideOf(axis);
  }
  Mesh part;
  std::array<int32_t, kMaxAxes> strides{};
  std::vector<AxisList> images(mesh.axes.size());
  for (const int axis : ListOf(mesh.all() & ~pinned)) {
    images[axis].push_back(part.axis_count());
    strides[part.axis_count()] = mesh.StrideOf(axis);
    part.axes.push_back(mesh.axes[axis]);
  }
  part.ranks.reserve(part.SizeOf(part.all()));
  for (const int32_t position : WeightedSums(part, strides, first)) {
    part.ranks.push_back(mesh.ranks[position]);
  }
  return {shape, std::move(part), layout.Mapped(images)};
}

}  // namespace shardplan::redistribute
