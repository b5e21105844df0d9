add_library(shardplan_fuzzing STATIC checks.cc mutator.cc targets.cc)
target_link_libraries(shardplan_fuzzing PUBLIC shardplan_test_support shardplan_onnx
                                               shardplan_onnx_models ONNX::onnx_proto)
target_precompile_headers(shardplan_fuzzing REUSE_FROM shardplan_test_main)
set_source_files_properties(targets.cc PROPERTIES COMPILE_DEFINITIONS
                                                  SHARDPLAN_FUZZ="${CMAKE_CURRENT_SOURCE_DIR}")

add_executable(fuzz_test fuzz_test.cc)
target_link_libraries(fuzz_test PRIVATE shardplan_fuzzing)
target_precompile_headers(fuzz_test REUSE_FROM shardplan_test_main)
gtest_discover_tests(fuzz_test DISCOVERY_MODE PRE_TEST)

# Every build compiles the entry points. Only Clang has the libFuzzer that calls them.
add_library(shardplan_fuzzer OBJECT fuzzer.cc)
target_link_libraries(shardplan_fuzzer PUBLIC shardplan_fuzzing)
target_precompile_headers(shardplan_fuzzer REUSE_FROM shardplan_test_main)
if(SHARDPLAN_SANITIZE)
  add_executable(shardplan-fuzz)
  target_link_libraries(shardplan-fuzz PRIVATE shardplan_fuzzer)
  target_link_options(shardplan-fuzz PRIVATE -fsanitize=fuzzer)
endif()
