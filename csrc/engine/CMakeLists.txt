option(CSI_EMULATE_AVX512 "Build the AVX-512 path on SIMDe, to test it on any x86 CPU" OFF)

set(core ${CMAKE_CURRENT_SOURCE_DIR}/..)
file(GLOB sources CONFIGURE_DEPENDS *.cpp stages/*.cpp ${core}/dispatch/*.cpp ${core}/features/*.cpp
     ${core}/answers/*.cpp ${core}/cycles/*.cpp)
file(GLOB bindings CONFIGURE_DEPENDS ${core}/bindings/*.cpp)
csi_add_module(_engine ${sources} ${bindings})
# Parsing pybind11 and the standard library is most of the build, so each is parsed once.
set_target_properties(_engine PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
set_source_files_properties(${sources} PROPERTIES UNITY_GROUP core)
set_source_files_properties(${bindings} PROPERTIES UNITY_GROUP bindings)
# Nothing reads errno or floating-point flags, and keeping them blocks vectorisation.
add_compile_options(-fno-math-errno -fno-trapping-math)
target_compile_options(_engine PRIVATE -fno-math-errno -fno-trapping-math)
find_package(Threads REQUIRED)
target_link_libraries(_engine PRIVATE Threads::Threads)

# The same kernels, once per ISA and in that ISA's namespace.
function(csi_add_isa isa header)
  add_library(kernels_${isa} OBJECT ${core}/kernels/table.cpp)
  target_compile_definitions(kernels_${isa} PRIVATE CSI_ISA=${isa} CSI_SIMD_HEADER="simd/${header}")
  target_compile_options(kernels_${isa} PRIVATE -ffp-contract=fast ${ARGN})
  target_link_libraries(_engine PRIVATE kernels_${isa})
endfunction()

csi_add_isa(portable portable.h)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  csi_add_isa(avx2 avx2.h -march=x86-64-v3)
  if(CSI_EMULATE_AVX512)
    csi_add_isa(avx512_vnni avx512_vnni.h -march=x86-64-v3 -Wno-psabi -DCSI_EMULATE_AVX512)
    target_compile_definitions(_engine PRIVATE CSI_EMULATE_AVX512)
  else()
    csi_add_isa(avx512_vnni avx512_vnni.h -march=x86-64-v4 -mavx512vnni -mprefer-vector-width=512
                # false alarms in GCC 12's headers
                -Wno-uninitialized $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
  endif()
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  # GCC's early scheduling hoists loads until the tiles no longer fit the registers.
  set(in_source_order $<$<CXX_COMPILER_ID:GNU>:-fno-schedule-insns>)
  csi_add_isa(neon neon.h ${in_source_order})
  csi_add_isa(neon_dot neon.h ${in_source_order} -march=armv8.2-a+dotprod -mtune=neoverse-n1)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^arm")
  # 32-bit NEON flushes denormals, so GCC uses it for floats only when told that this is acceptable.
  csi_add_isa(neon neon.h -march=armv7-a -mfpu=neon-vfpv4 -funsafe-math-optimizations
              -fno-associative-math -fno-reciprocal-math -fsigned-zeros)
endif()
