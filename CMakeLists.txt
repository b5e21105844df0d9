cmake_minimum_required(VERSION 4.4)
project(shardplan VERSION 0.1.0 LANGUAGES CXX)

if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16)
  message(FATAL_ERROR "shardplan needs GCC 16 or later, which ./dev installs")
endif()

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

# Abseil's ABI depends on NDEBUG, and its libraries are built with it: use CHECK, not assert.
add_compile_definitions(NDEBUG)
# Fused multiply-adds would make a plan depend on the processor.
add_compile_options(-ffp-contract=off -Wall -Wextra -Werror)

option(SHARDPLAN_SANITIZE "Build with sanitizers, and build the fuzzers" OFF)
if(SHARDPLAN_SANITIZE)
  include(cmake/sanitizers.cmake)
endif()

find_package(absl CONFIG REQUIRED)
find_package(Protobuf CONFIG REQUIRED)
find_package(gRPC CONFIG REQUIRED)
find_package(prometheus-cpp CONFIG REQUIRED)
find_package(ONNX CONFIG REQUIRED)
find_package(ZLIB REQUIRED)

add_subdirectory(proto)
add_subdirectory(core)
add_subdirectory(server)
add_subdirectory(client)
include(cmake/install.cmake)

include(CTest)
if(BUILD_TESTING)
  add_subdirectory(tests)
endif()

include(cmake/unity.cmake)
group_sources_by_folder(${PROJECT_SOURCE_DIR})
