# A project of its own, which end_to_end/install_test.cc builds against an installed shardplan.
cmake_minimum_required(VERSION 4.4)
project(consumer LANGUAGES CXX)

find_package(shardplan CONFIG REQUIRED)

add_executable(consumer main.cc)
target_link_libraries(consumer PRIVATE shardplan::core shardplan::client shardplan::onnx)
