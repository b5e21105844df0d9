find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

# Builders of requests, for tests and benchmarks.
file(GLOB sources CONFIGURE_DEPENDS testing/*.cc)
add_library(shardplan_testing STATIC ${sources})
target_link_libraries(shardplan_testing PUBLIC shardplan_core)
target_precompile_headers(shardplan_testing REUSE_FROM shardplan_core)

# Runs the real programs, for tests and benchmarks.
file(GLOB sources CONFIGURE_DEPENDS processes/*.cc)
add_library(shardplan_processes STATIC ${sources})
target_include_directories(shardplan_processes PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(shardplan_processes PUBLIC absl::check absl::strings)
target_compile_definitions(shardplan_processes
                           PUBLIC SHARDPLAN_SERVER="$<TARGET_FILE:shardplan-server>")
add_dependencies(shardplan_processes shardplan-server)

if(NOT SHARDPLAN_SANITIZE)
  add_subdirectory(benchmarks)
endif()
add_subdirectory(fit)

# Tests spend their time in the library, so their own code is compiled for a quick build.
add_compile_options(-Og)

add_library(shardplan_test_main STATIC main.cc)
target_link_libraries(shardplan_test_main PUBLIC shardplan_testing GTest::gmock)
target_compile_definitions(shardplan_test_main PUBLIC SHARDPLAN_TEST)
target_precompile_headers(shardplan_test_main PRIVATE ${PROJECT_SOURCE_DIR}/cmake/precompiled.h)

add_library(shardplan_onnx_models STATIC testing/onnx/models.cc)
target_link_libraries(shardplan_onnx_models PRIVATE shardplan_core ONNX::onnx)

# What an area's tests share with the fuzzers.
set(support partition/random_requests.cc redistribute/machine.cc redistribute/tiles.cc)
list(TRANSFORM support PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
add_library(shardplan_test_support STATIC ${support})
target_link_libraries(shardplan_test_support PUBLIC shardplan_test_main)
target_precompile_headers(shardplan_test_support REUSE_FROM shardplan_test_main)

add_subdirectory(fuzz)

# Builds the sources under tests/AREA into the program AREA_test. Further arguments are libraries.
function(add_test_program area)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/${area}/*.cc)
  list(REMOVE_ITEM sources ${support})
  add_executable(${area}_test ${sources})
  target_link_libraries(${area}_test PRIVATE shardplan_test_support ${ARGN})
  target_precompile_headers(${area}_test REUSE_FROM shardplan_test_main)
  gtest_discover_tests(${area}_test DISCOVERY_MODE PRE_TEST)
endfunction()

# One test program for each folder of core/.
foreach(area IN ITEMS autotune cost hardware model partition redistribute)
  add_test_program(${area})
endforeach()

add_test_program(client shardplan_cli shardplan_onnx_models ZLIB::ZLIB)
add_test_program(server shardplan_server shardplan::client)

configure_file(CTestCustom.cmake ${PROJECT_BINARY_DIR} COPYONLY)

find_program(GRPCURL grpcurl REQUIRED)
add_test_program(end_to_end shardplan_processes shardplan_cli shardplan_onnx_models)
target_compile_definitions(
  end_to_end_test PRIVATE GRPCURL="${GRPCURL}" SHARDPLAN_CLI="$<TARGET_FILE:shardplan>"
                          SHARDPLAN_EXAMPLES="${PROJECT_SOURCE_DIR}/examples")
target_compile_definitions(end_to_end_test PRIVATE SHARDPLAN_SOURCE="${PROJECT_SOURCE_DIR}")
add_dependencies(end_to_end_test shardplan)
set(build_settings
    SHARDPLAN_BUILD="${PROJECT_BINARY_DIR}" CMAKE="${CMAKE_COMMAND}"
    CMAKE_GENERATOR="${CMAKE_GENERATOR}" MAKE_PROGRAM="${CMAKE_MAKE_PROGRAM}"
    CXX_COMPILER="${CMAKE_CXX_COMPILER}" DEPENDENCY_PREFIX="${Protobuf_DIR}/../../..")
set_source_files_properties(end_to_end/install_test.cc PROPERTIES COMPILE_DEFINITIONS
                                                                  "${build_settings}")
