add_library(
  shardplan_server STATIC
  address.cc
  grpc_status.cc
  metrics.cc
  planning_pool.cc
  reflection.cc
  server.cc
  unary_handler.cc)
target_link_libraries(
  shardplan_server
  PUBLIC shardplan::core shardplan_grpc shardplan_reflection absl::log absl::log_globals
         prometheus-cpp::pull)
target_precompile_headers(shardplan_server REUSE_FROM shardplan_core)

add_executable(shardplan-server main.cc)
target_link_libraries(shardplan-server PRIVATE shardplan_server absl::log_initialize)
