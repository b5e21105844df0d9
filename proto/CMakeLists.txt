file(GLOB api_protos CONFIGURE_DEPENDS shardplan/v1/*.proto)
file(GLOB_RECURSE all_protos CONFIGURE_DEPENDS *.proto)

# Compiles the MESSAGES of some files, and the gRPC code for the SERVICES of others.
function(add_proto_library name)
  cmake_parse_arguments(arg "" "" "MESSAGES;SERVICES" ${ARGN})
  add_library(${name} STATIC)
  set_target_properties(${name} PROPERTIES UNITY_BUILD OFF)  # Generated names repeat.
  target_include_directories(${name} SYSTEM PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_BINARY_DIR}>)
  protobuf_generate(TARGET ${name} PROTOS ${arg_MESSAGES} DEPENDENCIES ${arg_MESSAGES})
  target_link_libraries(${name} PUBLIC protobuf::libprotobuf)
  if(arg_SERVICES)
    protobuf_generate(
      TARGET ${name} PROTOS ${arg_SERVICES} LANGUAGE grpc
      GENERATE_EXTENSIONS .grpc.pb.h .grpc.pb.cc
      PLUGIN "protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>")
    target_link_libraries(${name} PUBLIC gRPC::grpc++)
  endif()
endfunction()

# The API's messages, without gRPC.
add_proto_library(shardplan_proto MESSAGES ${api_protos})

# The Planner service and its error details.
add_proto_library(
  shardplan_grpc
  MESSAGES google/rpc/error_details.proto google/rpc/status.proto
  SERVICES shardplan/v1/planner.proto)
target_link_libraries(shardplan_grpc PUBLIC shardplan_proto)

# The reflection service, and every file above with its comments, for it to serve.
set(reflection_protos grpc/reflection/v1/reflection.proto grpc/reflection/v1alpha/reflection.proto)
add_proto_library(shardplan_reflection MESSAGES ${reflection_protos} SERVICES ${reflection_protos})
add_custom_command(
  OUTPUT descriptor_set.inc
  BYPRODUCTS descriptor_set.binpb
  COMMAND protobuf::protoc -I${CMAKE_CURRENT_SOURCE_DIR} --include_imports --include_source_info
          --descriptor_set_out=descriptor_set.binpb ${all_protos}
  COMMAND ${CMAKE_COMMAND} -DINPUT=descriptor_set.binpb -DOUTPUT=descriptor_set.inc
          -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake
  DEPENDS ${all_protos} embed.cmake
  VERBATIM)
target_sources(shardplan_reflection PRIVATE descriptor_set.inc)

# What clang-tidy needs before it can read the sources.
add_custom_target(generated-code)
add_dependencies(generated-code shardplan_grpc shardplan_reflection)
