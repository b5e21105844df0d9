find_package(OpenSSL REQUIRED)

add_library(
  shardplan_server STATIC
  address.cc
  allocator.cc
  call_log.cc
  flags.cc
  gauges.cc
  grpc_status.cc
  job_queue.cc
  memory_budget.cc
  metrics.cc
  planning_pool.cc
  probe.cc
  reflection.cc
  resources.cc
  server.cc
  tls.cc
  unary_handler.cc)
target_link_libraries(
  shardplan_server
  PUBLIC shardplan::core shardplan_grpc shardplan_reflection absl::log absl::log_globals absl::time
         prometheus-cpp::pull
  PRIVATE OpenSSL::SSL)
# Inlined into its callers, its operator new would look mismatched with their deletes.
set_source_files_properties(allocator.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_precompile_headers(shardplan_server REUSE_FROM shardplan_core)

add_executable(shardplan-server main.cc)
target_link_libraries(shardplan-server PRIVATE shardplan_server absl::log_initialize)
