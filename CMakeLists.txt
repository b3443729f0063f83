cmake_minimum_required(VERSION 3.20)
project(csi_edge LANGUAGES CXX)

# CMake names the kernel's processor, and 32-bit Raspberry Pi OS runs a 64-bit kernel on a Pi 4 or 5.
if(CMAKE_SIZEOF_VOID_P EQUAL 4)
  string(REGEX REPLACE "aarch64|arm64" "armv7l" CMAKE_SYSTEM_PROCESSOR "${CMAKE_SYSTEM_PROCESSOR}")
  string(REGEX REPLACE "x86_64|AMD64" "i686" CMAKE_SYSTEM_PROCESSOR "${CMAKE_SYSTEM_PROCESSOR}")
endif()

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF) # link-time inlining would mix the ISAs' code

set(CSI_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")
set(CSI_TARGET_PYTHON_INCLUDE "" CACHE STRING "When cross-compiling: the target's Python headers")
set(CSI_TARGET_MODULE_SUFFIX "" CACHE STRING "When cross-compiling: the target's EXT_SUFFIX")

include_directories(csrc)
add_compile_options(-Wall -Wextra)
if(CSI_SANITIZE)
  add_compile_options(-g1 -fsanitize=${CSI_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${CSI_SANITIZE})
endif()

# Compiling one file of bindings takes 700 MB, and Ninja would start six at once on a Pi.
cmake_host_system_information(RESULT memory QUERY TOTAL_PHYSICAL_MEMORY)
set(CSI_BUILD_MEMORY ${memory} CACHE STRING "The memory of the machine that compiles, in MiB")
math(EXPR jobs "${CSI_BUILD_MEMORY} / 900")
if(jobs LESS 2)
  set(jobs 1)
  # GCC then collects its garbage sooner, which takes longer and gives the same code.
  add_compile_options("$<$<CXX_COMPILER_ID:GNU>:--param=ggc-min-expand=10>")
endif()
set_property(GLOBAL PROPERTY JOB_POOLS compilers=${jobs})
set(CMAKE_JOB_POOL_COMPILE compilers)

if(CSI_TARGET_PYTHON_INCLUDE)
  # FindPython would describe the host's interpreter.
  find_path(PYBIND11_INCLUDE pybind11/pybind11.h PATH_SUFFIXES pybind11/include
            NO_CMAKE_FIND_ROOT_PATH REQUIRED)
else()
  set(PYBIND11_FINDPYTHON ON)
  find_package(pybind11 CONFIG REQUIRED)
endif()

function(csi_add_module name)
  if(CSI_TARGET_PYTHON_INCLUDE)
    add_library(${name} MODULE ${ARGN})
    target_include_directories(${name} SYSTEM PRIVATE ${PYBIND11_INCLUDE}
                               ${CSI_TARGET_PYTHON_INCLUDE})
    set_target_properties(${name} PROPERTIES PREFIX "" SUFFIX ${CSI_TARGET_MODULE_SUFFIX})
  else()
    pybind11_add_module(${name} NO_EXTRAS ${ARGN})
  endif()
  install(TARGETS ${name} LIBRARY DESTINATION csi_edge)
endfunction()

add_subdirectory(csrc/formats)
add_subdirectory(csrc/streams)
add_subdirectory(csrc/engine)
