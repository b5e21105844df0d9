#include "core/redistribute/move_reader.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/base/errors.h"
#include "core/model/dtype.h"

namespace shardplan::redistribute {
namespace {

// Words a tensor's refusals. Paths are put together only when one is needed.
struct Blame {
  const v1::Move& move;
  int index;

  std::string Field(std::string_view path) const {
    return absl::StrCat("tensors[", index, "].", path);
  }
  std::string Cause(std::string_view cause) const {
    return absl::StrCat(cause, " (tensor ", Quoted(move.name()), ")");
  }
  absl::Status Invalid(std::string_view path, std::string_view cause) const {
    return InvalidField(Field(path), Cause(cause));
  }
  absl::Status OverLimit(std::string_view path, int64_t limit, std::string_view things) const {
    return LimitExceeded(Field(path),
                         Cause(absl::StrCat("is past the limit of ", limit, " ", things)));
  }
};

absl::StatusOr<Shape> ReadShape(std::span<const int64_t> lengths, std::string_view path,
                                const Blame& blame) {
  if (lengths.size() > kMaxRank) return blame.OverLimit(path, kMaxRank, "dimensions");
  int64_t volume = 1;
  for (const int64_t length : lengths) {
    if (length < 0) return blame.Invalid(path, absl::StrCat("has the negative length ", length));
    if (length > kMaxElements / volume) return blame.OverLimit(path, kMaxElements, "elements");
    volume *= std::max<int64_t>(length, 1);
  }
  return Shape(lengths.begin(), lengths.end());
}

absl::StatusOr<Dtype> ReadDtype(std::string_view name, std::string_view path, const Blame& blame) {
  if (const std::optional<Dtype> dtype = ParseDtype(name)) return *dtype;
  return blame.Invalid(
      path, absl::StrCat(Quoted(name), " is not a known type, such as bf16, f32 or int8"));
}

struct PartialAxis {
  int axis;
  int size;
  std::string_view name;
};

class EndReader {
 public:
  EndReader(std::string_view side, NamedMesh mesh, const Blame& blame)
      : side_(side), mesh_(mesh), blame_(blame) {}

  absl::Status Read(const v1::Layout& layout, Shape shape, End& end) {
    if (layout.dims_size() > std::ssize(shape)) {
      return Invalid("dims",
                     absl::StrCat("has ", layout.dims_size(), " entries, but the shape has ",
                                  shape.size(), " dimensions"));
    }
    end.layout.dims.resize(shape.size());
    for (int dim = 0; dim < layout.dims_size(); ++dim) {
      ABSL_RETURN_IF_ERROR(ReadDim(layout.dims(dim), dim, shape[dim], end.layout.dims[dim]));
    }
    end.shape = std::move(shape);
    for (const std::string& name : layout.partial()) {
      ABSL_ASSIGN_OR_RETURN(const PartialAxis axis, Claim(name, [] { return "partial"; }));
      if (axis.size > 1) partial_.push_back(axis);
    }
    std::ranges::sort(partial_, {}, &PartialAxis::axis);
    for (int i = 0; i < layout.at_size(); ++i) {
      const int index = layout.at(i).index();
      ABSL_ASSIGN_OR_RETURN(const PartialAxis axis, Claim(layout.at(i).axis(), [i] {
                              return absl::StrCat("at[", i, "].axis");
                            }));
      if (index < 0 || index >= axis.size) {
        return Invalid(absl::StrCat("at[", i, "].index"),
                       absl::StrCat("is ", index, "; it must be from 0 to ", axis.size - 1));
      }
      if (axis.size > 1) end.at.push_back({axis.axis, index});
    }
    return absl::OkStatus();
  }

  std::vector<PartialAxis>& partial() { return partial_; }

 private:
  absl::Status Invalid(std::string_view path, std::string_view cause) const {
    return blame_.Invalid(absl::StrCat(side_, ".", path), cause);
  }

  // Finds an axis that the layout has not used yet. Its index skips axes of size 1.
  template <typename Path>
  absl::StatusOr<PartialAxis> Claim(const std::string& name, const Path& path) {
    int dense = 0;
    for (int listed = 0; listed < mesh_.mesh.axes_size(); ++listed) {
      const v1::Mesh::Axis& axis = mesh_.mesh.axes(listed);
      if (axis.name() == name) {
        if (Has(claimed_, listed)) {
          return Invalid(path(), absl::StrCat("the layout uses axis ", Quoted(name), " twice"));
        }
        claimed_ |= Only(listed);
        return PartialAxis{dense, axis.size(), name};
      }
      dense += axis.size() > 1;
    }
    const std::string known = absl::StrJoin(
        mesh_.mesh.axes(), ", ",
        [](std::string* out, const v1::Mesh::Axis& axis) { out->append(Quoted(axis.name())); });
    return Invalid(path(), absl::StrCat(Quoted(name), " is not an axis of ", mesh_.field,
                                        ", which has ", known.empty() ? "none" : known));
  }

  absl::Status ReadDim(const v1::Layout::Dim& given, int index, int64_t length, Dim& dim) {
    const auto path = [index](const char* leaf) { return absl::StrCat("dims[", index, leaf); };
    int shards = 1;
    for (const std::string& name : given.axes()) {
      ABSL_ASSIGN_OR_RETURN(const PartialAxis axis, Claim(name, [&] { return path("].axes"); }));
      if (axis.size > 1) dim.axes.push_back(axis.axis);
      shards *= axis.size;
    }
    if (given.segments_size() > kMaxSegments) {
      return blame_.OverLimit(absl::StrCat(side_, ".", path("].segments")), kMaxSegments,
                              "segments");
    }
    int64_t left = length;
    for (const int64_t segment : given.segments()) {
      left = segment < 1 || segment > left ? -1 : left - segment;
    }
    if (!given.segments().empty() && left != 0) {
      return Invalid(path("].segments"),
                     absl::StrCat("must be positive and add up to the length, ", length));
    }
    Style style;
    if (given.segments_size() > 1) {
      style.segments.assign_range(given.segments());
    }
    if (given.unit() < 0 || (given.unit() > 0 && EvenShards(length, style) % given.unit() != 0)) {
      return Invalid(path("].unit"), absl::StrCat("is ", given.unit(), "; it must divide ",
                                                  absl::StrJoin(SegmentsOf(length, style), ", ")));
    }
    style.unit = given.unit();
    if (EvenShards(length, style) % shards == 0) style.unit = 0;  // It changes nothing.
    if (shards > 1) dim.style = std::move(style);
    return absl::OkStatus();
  }

  const std::string_view side_;
  const NamedMesh mesh_;
  const Blame& blame_;
  AxisSet claimed_ = 0;
  std::vector<PartialAxis> partial_;
};

// Pairs partial axes of equal size, namesakes first.
void PairTerms(std::vector<PartialAxis>& sources, std::vector<PartialAxis>& targets, Move& move) {
  for (const bool by_name : {true, false}) {
    for (auto target = targets.begin(); target != targets.end();) {
      const auto source = std::ranges::find_if(sources, [&](const PartialAxis& axis) {
        return axis.size == target->size && (!by_name || axis.name == target->name);
      });
      if (source == sources.end()) {
        ++target;
        continue;
      }
      move.source.layout.terms.push_back(source->axis);
      move.target.layout.terms.push_back(target->axis);
      sources.erase(source);
      target = targets.erase(target);
    }
  }
  for (const PartialAxis& source : sources) move.source.layout.pending |= Only(source.axis);
  for (const PartialAxis& target : targets) move.zero_axes |= Only(target.axis);
}

}  // namespace

absl::StatusOr<Move> ReadMove(const v1::Move& move, int index, NamedMesh source, NamedMesh target) {
  const Blame blame = {move, index};
  ABSL_ASSIGN_OR_RETURN(const Shape shape, ReadShape(move.shape(), "shape", blame));
  Shape target_shape = shape;
  if (!move.target_shape().empty()) {
    ABSL_ASSIGN_OR_RETURN(target_shape, ReadShape(move.target_shape(), "target_shape", blame));
    if (Volume(target_shape) != Volume(shape)) {
      return blame.Invalid("target_shape", absl::StrCat("has ", Volume(target_shape),
                                                        " elements, and shape ", Volume(shape)));
    }
  }
  ABSL_ASSIGN_OR_RETURN(const Dtype dtype, ReadDtype(move.dtype(), "dtype", blame));
  Dtype target_dtype = dtype;
  if (!move.target_dtype().empty()) {
    ABSL_ASSIGN_OR_RETURN(target_dtype, ReadDtype(move.target_dtype(), "target_dtype", blame));
  }

  Move result;
  result.widths = {dtype.bits / 8.0, target_dtype.bits / 8.0};
  result.has_gradient = dtype.floating && target_dtype.floating;
  EndReader from("source", source, blame);
  EndReader to("target", target, blame);
  ABSL_RETURN_IF_ERROR(from.Read(move.source(), shape, result.source));
  ABSL_RETURN_IF_ERROR(to.Read(move.target(), target_shape, result.target));
  PairTerms(from.partial(), to.partial(), result);
  return result;
}

}  // namespace shardplan::redistribute
