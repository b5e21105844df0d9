find_package(benchmark CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cc survey/*.cc)
add_executable(shardplan-bench ${sources})
target_link_libraries(shardplan-bench PRIVATE shardplan_cli shardplan_processes shardplan_testing
                                              absl::flags absl::flags_parse benchmark::benchmark)
target_compile_definitions(
  shardplan-bench PRIVATE SHARDPLAN_CLI="$<TARGET_FILE:shardplan>"
                          TIME_PYTHON_CLIENT="${CMAKE_CURRENT_SOURCE_DIR}/survey/time_python_client.py")
target_precompile_headers(shardplan-bench REUSE_FROM shardplan_core)
add_dependencies(shardplan-bench shardplan)

add_executable(shardplan-load EXCLUDE_FROM_ALL load/caller.cc load/main.cc load/workloads.cc)
target_link_libraries(shardplan-load PRIVATE shardplan_processes shardplan_testing gRPC::grpc++)
target_precompile_headers(shardplan-load REUSE_FROM shardplan_core)
