#pragma once

#include "google/protobuf/struct.pb.h"

namespace shardplan {

inline const google::protobuf::Value& At(const google::protobuf::Value& object, const char* key) {
  return object.struct_value().fields().at(key);
}

}  // namespace shardplan
