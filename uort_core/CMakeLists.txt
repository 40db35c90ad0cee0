cmake_minimum_required(VERSION 3.18...4.1)
project(uort_core LANGUAGES CXX)

option(UORT_SANITIZE "Check memory use and undefined behaviour, and make warnings errors" OFF)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 3 CONFIG REQUIRED)

# One translation unit, so link-time optimisation would only slow the build.
pybind11_add_module(_native MODULE NO_EXTRAS cpp/module.cpp)
target_compile_features(_native PRIVATE cxx_std_17)

if(UORT_SANITIZE)
  set(checks -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
  target_compile_options(_native PRIVATE ${checks} -g -Wall -Wextra -Wpedantic -Werror)
  target_link_options(_native PRIVATE ${checks})
endif()

install(TARGETS _native LIBRARY DESTINATION uort/_worker)
