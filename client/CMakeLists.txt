add_library(shardplan_client STATIC planner_client.cc status.cc)
add_library(shardplan::client ALIAS shardplan_client)
target_link_libraries(shardplan_client PUBLIC shardplan::core shardplan_grpc absl::time)

file(GLOB sources CONFIGURE_DEPENDS onnx/*.cc)
add_library(shardplan_onnx STATIC ${sources})
add_library(shardplan::onnx ALIAS shardplan_onnx)
target_link_libraries(shardplan_onnx PUBLIC shardplan::core PRIVATE ONNX::onnx
                                                                    utf8_range::utf8_validity)
target_precompile_headers(shardplan_onnx REUSE_FROM shardplan_core)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS cli/*.cc)
list(FILTER sources EXCLUDE REGEX "/main\\.cc$")
add_library(shardplan_cli STATIC ${sources})
target_link_libraries(shardplan_cli PUBLIC shardplan::client shardplan::onnx absl::cleanup
                      PRIVATE ZLIB::ZLIB)
target_precompile_headers(shardplan_cli REUSE_FROM shardplan_core)

add_executable(shardplan cli/main.cc)
target_link_libraries(shardplan PRIVATE shardplan_cli absl::log_initialize)
