add_library(shardplan_client STATIC planner_client.cc status.cc)
add_library(shardplan::client ALIAS shardplan_client)
target_link_libraries(shardplan_client PUBLIC shardplan::core shardplan_grpc absl::time)

add_library(
  shardplan_cli STATIC
  cli/autotune_report.cc
  cli/commands.cc
  cli/json.cc
  cli/lists.cc
  cli/partition_report.cc
  cli/provenance_report.cc
  cli/redistribute_report.cc
  cli/short_form.cc
  cli/terminal.cc)
target_link_libraries(shardplan_cli PUBLIC shardplan::client absl::cleanup)
target_precompile_headers(shardplan_cli REUSE_FROM shardplan_core)

add_executable(shardplan cli/main.cc)
target_link_libraries(shardplan PRIVATE shardplan_cli absl::log_initialize)
