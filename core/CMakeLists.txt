file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)

add_library(shardplan_core STATIC ${sources})
add_library(shardplan::core ALIAS shardplan_core)
target_include_directories(shardplan_core PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
target_link_libraries(
  shardplan_core
  PUBLIC shardplan_proto absl::btree absl::check absl::cleanup absl::flat_hash_map absl::flat_hash_set
         absl::inlined_vector absl::status absl::status_macros absl::statusor absl::str_format
         absl::strings)
target_precompile_headers(shardplan_core PRIVATE ${PROJECT_SOURCE_DIR}/cmake/precompiled.h)
set_source_files_properties(base/version.cc PROPERTIES COMPILE_DEFINITIONS
                                                       SHARDPLAN_VERSION="${PROJECT_VERSION}")
