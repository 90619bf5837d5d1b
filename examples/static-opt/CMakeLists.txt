# An out-of-tree opt tool that links MLIR statically. docs/extending/hosts.md shows how to build and use it.
cmake_minimum_required(VERSION 3.20)
project(static-opt LANGUAGES C CXX)

find_package(MLIR REQUIRED CONFIG)
find_package(actprof REQUIRED CONFIG)

add_executable(static-opt main.cpp)
target_include_directories(static-opt SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS})
if(NOT LLVM_ENABLE_RTTI)
  target_compile_options(static-opt PRIVATE -fno-rtti)
endif()
if(NOT LLVM_ENABLE_ASSERTIONS)
  target_compile_definitions(static-opt PRIVATE NDEBUG)
endif()
target_link_libraries(static-opt PRIVATE
  MLIRArithDialect MLIRFuncDialect MLIROptLib MLIRTransforms
  actprof::mlir)
