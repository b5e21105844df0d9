#include "tests/fuzz/mutator.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <ranges>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "shardplan/v1/model.pb.h"

namespace shardplan::fuzz {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using google::protobuf::Reflection;
using Place = Mutator::Place;

template <typename List>
decltype(auto) AnyOf(List& list, Random& random) {
  return list[random.Between(0, static_cast<int>(list.size()) - 1)];
}

// Replaces the value at a place with `change(value)`, for the type of those accessors.
#define SHARDPLAN_UPDATE(Type, place, change)                                                    \
  [&](const Reflection& access, Message* owner, const FieldDescriptor* of, int at) {             \
    if (at < 0) return access.Set##Type(owner, of, (change)(access.Get##Type(*owner, of)));      \
    access.SetRepeated##Type(owner, of, at, (change)(access.GetRepeated##Type(*owner, of, at))); \
  }(*(place).message->GetReflection(), (place).message, (place).field, (place).index)

Message& MessageAt(const Place& place) {
  const Reflection& reflection = *place.message->GetReflection();
  return place.index < 0
             ? *reflection.MutableMessage(place.message, place.field)
             : *reflection.MutableRepeatedMessage(place.message, place.field, place.index);
}

std::string TextAt(const Place& place) {
  const Reflection& reflection = *place.message->GetReflection();
  return place.index < 0 ? reflection.GetString(*place.message, place.field)
                         : reflection.GetRepeatedString(*place.message, place.field, place.index);
}

// Every place that has a value.
void ListPlaces(Message& message, std::vector<Place>& places) {
  std::vector<const FieldDescriptor*> fields;
  message.GetReflection()->ListFields(message, &fields);
  for (const FieldDescriptor* field : fields) {
    const int end = field->is_repeated() ? message.GetReflection()->FieldSize(message, field) : 0;
    for (int index = field->is_repeated() ? 0 : -1; index < end; ++index) {
      const Place place = {&message, field, index};
      places.push_back(place);
      if (field->message_type() != nullptr) ListPlaces(MessageAt(place), places);
    }
  }
}

std::vector<Place> PlacesIn(Message& message) {
  std::vector<Place> places;
  ListPlaces(message, places);
  return places;
}

// A singular field, or a new last element of a repeated one.
Place NewPlace(Message& message, const FieldDescriptor* field) {
  if (!field->is_repeated()) return {&message, field};
  const Reflection& reflection = *message.GetReflection();
  switch (field->cpp_type()) {
      // clang-format off
    case FieldDescriptor::CPPTYPE_INT32: reflection.AddInt32(&message, field, 1); break;
    case FieldDescriptor::CPPTYPE_INT64: reflection.AddInt64(&message, field, 1); break;
    case FieldDescriptor::CPPTYPE_UINT32: reflection.AddUInt32(&message, field, 1); break;
    case FieldDescriptor::CPPTYPE_UINT64: reflection.AddUInt64(&message, field, 1); break;
    case FieldDescriptor::CPPTYPE_DOUBLE: reflection.AddDouble(&message, field, 1); break;
    case FieldDescriptor::CPPTYPE_FLOAT: reflection.AddFloat(&message, field, 1); break;
    case FieldDescriptor::CPPTYPE_BOOL: reflection.AddBool(&message, field, false); break;
    case FieldDescriptor::CPPTYPE_ENUM: reflection.AddEnumValue(&message, field, 0); break;
    case FieldDescriptor::CPPTYPE_STRING: reflection.AddString(&message, field, ""); break;
    case FieldDescriptor::CPPTYPE_MESSAGE: reflection.AddMessage(&message, field); break;
      // clang-format on
  }
  return {&message, field, reflection.FieldSize(message, field) - 1};
}

void Remove(const Place& place) {
  const Reflection& reflection = *place.message->GetReflection();
  if (place.index < 0) return reflection.ClearField(place.message, place.field);
  const int size = reflection.FieldSize(*place.message, place.field);
  for (int index = place.index + 1; index < size; ++index) {
    reflection.SwapElements(place.message, place.field, index - 1, index);
  }
  reflection.RemoveLast(place.message, place.field);
}

// `from` may lie inside `to`.
void Replace(Message& to, const Message& from) {
  CHECK(to.ParseFromString(from.SerializeAsString()));
}

// Mostly near the old one. The arithmetic wraps around.
uint64_t OtherInteger(uint64_t old, int bits, Random& random) {
  switch (random.Between(0, 9)) {
    case 0:
      return old + random.Pick({-1, 1});
    case 1:
    case 2:
      return old * random.Pick({2, 2, 3, 4, 16});
    case 3:
    case 4:
      return old / random.Pick({2, 2, 3, 4, 16});
    case 5:
      return old + old / 16 * random.Between(-8, 8);
    case 6:  // Limits are powers of two.
      return (uint64_t{1} << random.Between(0, bits - 1)) - random.Between(0, 1);
    case 7:
      return random.Pick({0, 0, 1, 1, -1, -2});
    default:
      return random.Between(1, 8);
  }
}

double OtherReal(double old, Random& random) {
  using Limits = std::numeric_limits<double>;
  switch (random.Between(0, 7)) {
    case 0:
      return random.Pick({0.0, 0.0, -0.0, -1.0, 1e-300, 1e300, Limits::denorm_min(), Limits::max(),
                          Limits::infinity(), Limits::quiet_NaN()});
    case 1:  // Limits are powers of ten.
      return std::pow(10.0, random.Pick({-12, -9, -6, -3, 3, 6, 9, 12, 15, 30, 36}));
    case 2:
      return old * random.Pick({1e-3, 0.1, 10.0, 1e3});
    case 3:
    case 4:
      return random.Between(1, 16) * random.Pick({1.0, 1.0, 0.0625});
    default:
      return old * random.Between(1, 16) / 8;
  }
}

std::string OddText(const std::string& old, bool utf8, Random& random) {
  const std::string extra = random.Pick(
      {".0", ".1", "*", ".*", ".", "/", " ", "\"<\\\n", "\u00e9", ",", utf8 ? "_" : "\xff"});
  return random.Pick<std::string>({"", extra, old + extra, extra + old, old + old,
                                   old + std::string(random.Pick({60, 118, 1020}), 'a') + extra});
}

// Adds a node. That takes several edits which agree, so chance alone would not do it.
void Grow(v1::Graph& graph, Random& random) {
  if (graph.nodes().empty() || graph.tensors().empty()) return;
  const std::string name = absl::StrCat("g", random.Between(0, 9999));
  v1::Node node = AnyOf(graph.nodes(), random);
  node.set_name(name);
  node.clear_saved();
  node.clear_outputs();
  node.add_outputs(name);
  v1::Tensor output = AnyOf(graph.tensors(), random);
  if (random.OneIn(2)) {
    node.clear_inputs();
    node.add_inputs(output.name());
  }
  output.set_name(name);
  output.clear_kind();
  if (random.OneIn(2)) node.add_saved(name);
  if (random.OneIn(2)) AnyOf(*graph.mutable_nodes(), random).add_inputs(name);
  *graph.add_tensors() = output;
  *graph.add_nodes() = node;
}

}  // namespace

Mutator::Mutator(const Message& prototype, const std::vector<std::string>& examples) {
  for (const std::string& bytes : examples) {
    Message& example = *examples_.emplace_back(prototype.New());
    CHECK(example.ParseFromString(bytes));
    for (const Place& place : PlacesIn(example)) values_[place.field].push_back(place);
  }
}

void Mutator::Mutate(Message& message, Random& random) const {
  for (int edits = random.Pick({1, 1, 1, 2, 3}); edits > 0; --edits) Edit(message, random);
}

void Mutator::Cross(Message& message, Message& donor, Random& random) {
  const std::vector<Place> offered = PlacesIn(donor);
  if (offered.empty()) return;
  // Most places are leaves, so the shallower of several is taken.
  Place given = AnyOf(offered, random);
  for (int tries = 0; tries < 8 && given.message != &donor; ++tries) given = AnyOf(offered, random);
  std::vector<Message*> takers;
  if (given.message == &donor) takers.push_back(&message);
  for (const Place& place : PlacesIn(message)) {
    if (place.field->message_type() == given.field->containing_type()) {
      takers.push_back(&MessageAt(place));
    }
  }
  if (takers.empty()) return;
  const std::unique_ptr<Message> copy(given.message->New());
  copy->CopyFrom(*given.message);
  copy->GetReflection()->SwapFields(AnyOf(takers, random), copy.get(), {given.field});
}

void Mutator::Edit(Message& root, Random& random) const {
  const std::vector<Place> all = PlacesIn(root);
  const int choice = all.empty() ? 0 : random.Between(0, 15);
  if (choice < 5) {
    // By type first, so that a graph's many nodes do not crowd out the request's one goal.
    std::vector<std::vector<Message*>> types = {{&root}};
    for (const Place& place : all) {
      if (place.field->message_type() == nullptr) continue;
      auto type = std::ranges::find(types, place.field->message_type(),
                                    [](const auto& each) { return each[0]->GetDescriptor(); });
      (type == types.end() ? types.emplace_back() : *type).push_back(&MessageAt(place));
    }
    Message& message = *AnyOf(AnyOf(types, random), random);
    const google::protobuf::Descriptor& type = *message.GetDescriptor();
    if (&type == v1::Graph::descriptor()) {
      if (!random.OneIn(4)) return Grow(static_cast<v1::Graph&>(message), random);
    }
    if (type.field_count() == 0) return;
    const FieldDescriptor* field = type.field(random.Between(0, type.field_count() - 1));
    // A oneof may drop a message, and with it some of `all`.
    const Place place = NewPlace(message, field);
    return Change(place, PlacesIn(root), random);
  }
  Place place = AnyOf(all, random);
  // Most other names leave a reference dangling.
  if (place.field->cpp_type() == FieldDescriptor::CPPTYPE_STRING) place = AnyOf(all, random);
  if (choice < 7) {
    Remove(place);
  } else if (choice == 7 && place.index > 0) {
    place.message->GetReflection()->SwapElements(place.message, place.field, place.index,
                                                 random.Between(0, place.index - 1));
  } else {
    Change(place, all, random);
  }
}

void Mutator::Change(const Place& place, const std::vector<Place>& all, Random& random) const {
  const FieldDescriptor& field = *place.field;
  // Where to take a name or a message from: an example, or else this input.
  const auto known = values_.find(&field);
  std::vector<Place> sources;
  if (known != values_.end() && random.OneIn(2)) {
    sources = {AnyOf(known->second, random)};
  } else {
    const bool any_field = random.OneIn(2);
    std::ranges::copy_if(all, std::back_inserter(sources), [&](const Place& other) {
      return other.field == &field || (any_field && other.field->type() == field.type() &&
                                       other.field->message_type() == field.message_type());
    });
  }
  const auto integer = [&](auto old) {
    return static_cast<decltype(old)>(OtherInteger(old, 8 * sizeof(old), random));
  };
  const auto real = [&](auto old) { return static_cast<decltype(old)>(OtherReal(old, random)); };
  const auto flag = [](bool old) { return !old; };
  const auto choice = [&](int /*old*/) {
    const google::protobuf::EnumDescriptor& type = *field.enum_type();
    if (!type.is_closed() && random.OneIn(20)) return random.Pick({-1, type.value_count()});
    return type.value(random.Between(0, type.value_count() - 1))->number();
  };
  const auto text = [&](const std::string& old) {
    return sources.empty() || random.OneIn(6)
               ? OddText(old, field.requires_utf8_validation(), random)
               : TextAt(AnyOf(sources, random));
  };
  switch (field.cpp_type()) {
      // clang-format off
    case FieldDescriptor::CPPTYPE_INT32: return SHARDPLAN_UPDATE(Int32, place, integer);
    case FieldDescriptor::CPPTYPE_INT64: return SHARDPLAN_UPDATE(Int64, place, integer);
    case FieldDescriptor::CPPTYPE_UINT32: return SHARDPLAN_UPDATE(UInt32, place, integer);
    case FieldDescriptor::CPPTYPE_UINT64: return SHARDPLAN_UPDATE(UInt64, place, integer);
    case FieldDescriptor::CPPTYPE_DOUBLE: return SHARDPLAN_UPDATE(Double, place, real);
    case FieldDescriptor::CPPTYPE_FLOAT: return SHARDPLAN_UPDATE(Float, place, real);
    case FieldDescriptor::CPPTYPE_BOOL: return SHARDPLAN_UPDATE(Bool, place, flag);
    case FieldDescriptor::CPPTYPE_ENUM: return SHARDPLAN_UPDATE(EnumValue, place, choice);
    case FieldDescriptor::CPPTYPE_STRING: return SHARDPLAN_UPDATE(String, place, text);
    // clang-format on
    case FieldDescriptor::CPPTYPE_MESSAGE:
      Message& message = MessageAt(place);
      if (!sources.empty()) Replace(message, MessageAt(AnyOf(sources, random)));
  }
}

}  // namespace shardplan::fuzz
