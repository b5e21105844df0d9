#include "client/onnx/protos.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "client/onnx/modules.h"
#include "core/base/errors.h"
#include "onnx/onnx_pb.h"

namespace shardplan::onnx_import {
namespace {

using onnx::TensorProto;

constexpr double kMaxElements = 0x1p56;  // At 16 bytes each, the API's limit.

constexpr auto kTypes = std::to_array<ElementType>({
    {TensorProto::FLOAT, "f32", 32, true},
    {TensorProto::INT64, "i64", 64},
    {TensorProto::BOOL, "bool", 8},
    {TensorProto::FLOAT16, "f16", 16, true},
    {TensorProto::BFLOAT16, "bf16", 16, true},
    {TensorProto::DOUBLE, "f64", 64, true},
    {TensorProto::COMPLEX64, "c64", 64, true},
    {TensorProto::COMPLEX128, "c128", 128, true},
    {TensorProto::FLOAT8E4M3FN, "f8", 8, true},
    {TensorProto::FLOAT8E4M3FNUZ, "f8", 8, true},
    {TensorProto::FLOAT8E5M2, "f8", 8, true},
    {TensorProto::FLOAT8E5M2FNUZ, "f8", 8, true},
    {TensorProto::FLOAT8E8M0, "f8", 8, true},
    {TensorProto::FLOAT4E2M1, "f4", 4, true},
    {TensorProto::UINT64, "u64", 64},
    {TensorProto::INT32, "i32", 32},
    {TensorProto::UINT32, "u32", 32},
    {TensorProto::INT16, "i16", 16},
    {TensorProto::UINT16, "u16", 16},
    {TensorProto::INT8, "i8", 8},
    {TensorProto::UINT8, "u8", 8},
    {TensorProto::INT4, "i4", 4},
    {TensorProto::UINT4, "u4", 4},
    // The API has no narrower type.
    {TensorProto::INT2, "i4", 4},
    {TensorProto::UINT2, "u4", 4},
});

template <typename Element, typename Field>
void ReadNumbers(const std::string& raw, const Field& listed, Value& value) {
  static_assert(std::endian::native == std::endian::little, "ONNX's raw data is little-endian");
  if (value.elements() > kMaxKnownElements) return;
  const auto count = static_cast<size_t>(value.elements());
  if (std::cmp_equal(listed.size(), count)) {
    value.numbers.emplace(listed.begin(), listed.end());
  } else if (count > 0 && raw.size() == count * sizeof(Element)) {
    std::vector<Element> elements(count);
    std::memcpy(elements.data(), raw.data(), raw.size());
    value.numbers.emplace(elements.begin(), elements.end());
  }
}

template <typename Field>
absl::Status ReadList(int type_code, Shape shape, const Field& listed, Value& value) {
  ABSL_RETURN_IF_ERROR(SetTypeAndShape(type_code, std::move(shape), value));
  if (listed.size() <= kMaxKnownElements) value.numbers.emplace(listed.begin(), listed.end());
  return absl::OkStatus();
}

template <typename Integer>
std::optional<Number> RepresentInteger(Number number) {
  number = std::trunc(number);
  const bool fits = number >= std::numeric_limits<Integer>::min() &&
                    number <= std::numeric_limits<Integer>::max();
  return fits ? std::optional(number) : std::nullopt;
}

}  // namespace

absl::Status BadTensor(std::string_view name, std::string_view cause) {
  return InvalidField(absl::StrCat("tensor ", Quoted(name)), cause);
}

std::string Describe(const Step& step) {
  return absl::StrCat("node ", Quoted(step.name), " (", absl::CEscape(step.op.substr(0, 80)), ")");
}

absl::Status BadNode(const Step& step, std::string_view cause) {
  return InvalidField(Describe(step), cause);
}

absl::Status SetTypeAndShape(int type_code, Shape shape, Value& value) {
  const auto type = std::ranges::find(kTypes, type_code, &ElementType::code);
  if (type == kTypes.end()) {
    return BadTensor(value.name, type_code == TensorProto::STRING
                                     ? "holds strings, whose size is unknown"
                                     : "has no known element type");
  }
  if (shape.size() > kMaxRank) {
    return BadTensor(value.name, absl::StrCat("has over ", kMaxRank, " dimensions"));
  }
  double elements = 1;
  for (const int64_t size : shape) {
    if (size < 0) return BadTensor(value.name, absl::StrCat("has a dimension of ", size));
    elements *= static_cast<double>(std::max<int64_t>(size, 1));
  }
  if (elements > kMaxElements) return BadTensor(value.name, "has over 2^56 elements");
  value.type = *type;
  value.shape = std::move(shape);
  return absl::OkStatus();
}

absl::Status ReadTensor(const TensorProto& tensor, Value& value) {
  ABSL_RETURN_IF_ERROR(
      SetTypeAndShape(tensor.data_type(), {tensor.dims().begin(), tensor.dims().end()}, value));
  const std::string& raw = tensor.raw_data();
  const int code = value.type.code;
  if (code == TensorProto::INT64) ReadNumbers<int64_t>(raw, tensor.int64_data(), value);
  if (code == TensorProto::INT32) ReadNumbers<int32_t>(raw, tensor.int32_data(), value);
  if (code == TensorProto::BOOL) ReadNumbers<uint8_t>(raw, tensor.int32_data(), value);
  if (code == TensorProto::FLOAT) ReadNumbers<float>(raw, tensor.float_data(), value);
  if (code == TensorProto::DOUBLE) ReadNumbers<double>(raw, tensor.double_data(), value);
  return absl::OkStatus();
}

absl::Status ReadSparseTensor(const onnx::SparseTensorProto& sparse, Value& value) {
  return SetTypeAndShape(sparse.values().data_type(), {sparse.dims().begin(), sparse.dims().end()},
                         value);
}

absl::Status ReadLiteral(const onnx::AttributeProto& attribute, Value& value) {
  switch (attribute.type()) {
    case onnx::AttributeProto::TENSOR:
      return ReadTensor(attribute.t(), value);
    case onnx::AttributeProto::SPARSE_TENSOR:
      return ReadSparseTensor(attribute.sparse_tensor(), value);
    case onnx::AttributeProto::INT:
      return ReadList(TensorProto::INT64, {}, std::array{attribute.i()}, value);
    case onnx::AttributeProto::INTS:
      return ReadList(TensorProto::INT64, {attribute.ints_size()}, attribute.ints(), value);
    case onnx::AttributeProto::FLOAT:
      return ReadList(TensorProto::FLOAT, {}, std::array{attribute.f()}, value);
    case onnx::AttributeProto::FLOATS:
      return ReadList(TensorProto::FLOAT, {attribute.floats_size()}, attribute.floats(), value);
    default:
      return BadTensor(value.name, "is a constant that holds no numbers");
  }
}

TensorProto WriteTensor(const Value& value) {
  TensorProto tensor;
  tensor.set_data_type(value.type.code);
  tensor.mutable_dims()->Assign(value.shape.begin(), value.shape.end());
  for (const Number number : *value.numbers) {
    if (value.type.code == TensorProto::INT64) {
      tensor.add_int64_data(static_cast<int64_t>(number));
    } else if (value.type.code == TensorProto::FLOAT) {
      tensor.add_float_data(static_cast<float>(number));
    } else if (value.type.code == TensorProto::DOUBLE) {
      tensor.add_double_data(static_cast<double>(number));
    } else {
      tensor.add_int32_data(static_cast<int32_t>(number));
    }
  }
  return tensor;
}

std::optional<Number> Represent(Number number, const ElementType& type) {
  switch (type.code) {
    case TensorProto::INT64:
      return RepresentInteger<int64_t>(number);
    case TensorProto::INT32:
      return RepresentInteger<int32_t>(number);
    case TensorProto::BOOL:
      return number != 0 ? 1 : 0;
    case TensorProto::FLOAT:
      return static_cast<float>(number);
    case TensorProto::DOUBLE:
      return static_cast<double>(number);
    default:
      return std::nullopt;
  }
}

const onnx::AttributeProto* FindAttribute(const Step& step, std::string_view name) {
  for (const onnx::AttributeProto& attribute : step.node->attribute()) {
    if (attribute.name() == name) return &attribute;
  }
  return nullptr;
}

std::string StatedModule(const onnx::NodeProto& node) {
  for (const onnx::StringStringEntryProto& entry : node.metadata_props()) {
    if (entry.key() == "pkg.torch.onnx.name_scopes") return ModuleInScopes(entry.value());
  }
  return ModuleInName(node.name());
}

int64_t Step::Int(std::string_view attribute, int64_t fallback) const {
  const onnx::AttributeProto* found = FindAttribute(*this, attribute);
  return found != nullptr ? found->i() : fallback;
}

std::span<const int64_t> Step::Ints(std::string_view attribute) const {
  const onnx::AttributeProto* found = FindAttribute(*this, attribute);
  if (found == nullptr) return {};
  return {found->ints().data(), static_cast<size_t>(found->ints_size())};
}

std::string_view Step::Text(std::string_view attribute) const {
  const onnx::AttributeProto* found = FindAttribute(*this, attribute);
  return found != nullptr ? std::string_view(found->s()) : std::string_view();
}

}  // namespace shardplan::onnx_import
