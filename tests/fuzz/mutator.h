#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "google/protobuf/message.h"
#include "tests/testing/random.h"

namespace shardplan::fuzz {

// Edits any protobuf message through reflection. Changed bytes seldom parse, and then seldom pass
// validation; a changed field often does.
class Mutator {
 public:
  // A field of a message, or one element of a repeated field.
  struct Place {
    google::protobuf::Message* message = nullptr;
    const google::protobuf::FieldDescriptor* field = nullptr;
    int index = -1;
  };

  // The serialised `examples` supply names and whole submessages.
  Mutator(const google::protobuf::Message& prototype, const std::vector<std::string>& examples);

  // Makes a few random edits.
  void Mutate(google::protobuf::Message& message, Random& random) const;

  // Copies one field of `donor`, at any depth, into a message of the same type within `message`.
  static void Cross(google::protobuf::Message& message, google::protobuf::Message& donor,
                    Random& random);

 private:
  void Edit(google::protobuf::Message& root, Random& random) const;
  void Change(const Place& place, const std::vector<Place>& all, Random& random) const;

  std::vector<std::unique_ptr<google::protobuf::Message>> examples_;
  std::map<const google::protobuf::FieldDescriptor*, std::vector<Place>> values_;
};

}  // namespace shardplan::fuzz
