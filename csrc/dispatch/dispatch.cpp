#include "dispatch/dispatch.h"

#include <cstdlib>
#include <fstream>
#include <stdexcept>

#if defined(__linux__) && (defined(__aarch64__) || defined(__arm__))
#include <sys/auxv.h>
#endif

namespace csi {

#define CSI_DECLARE(isa)         \
  namespace isa {                \
  extern const Kernels kKernels; \
  }
CSI_DECLARE(avx512_vnni)
CSI_DECLARE(avx2)
CSI_DECLARE(neon_dot)
CSI_DECLARE(neon)
CSI_DECLARE(portable)

namespace {

std::vector<const Kernels*> detect() {
  std::vector<const Kernels*> found;
#if defined(__x86_64__)
#ifdef CSI_EMULATE_AVX512
  found.push_back(&avx512_vnni::kKernels);
#else
  if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl") &&
      __builtin_cpu_supports("avx512vnni")) {
    found.push_back(&avx512_vnni::kKernels);
  }
#endif
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    found.push_back(&avx2::kKernels);
  }
#elif defined(__aarch64__)
#ifdef __linux__
  if (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) found.push_back(&neon_dot::kKernels);
#elif defined(__APPLE__)
  found.push_back(&neon_dot::kKernels);
#endif
  found.push_back(&neon::kKernels);
#elif defined(__arm__) && defined(__linux__)
  constexpr unsigned long kNeeded = HWCAP_ARM_NEON | HWCAP_ARM_VFPv4;
  if ((getauxval(AT_HWCAP) & kNeeded) == kNeeded) found.push_back(&neon::kKernels);
#endif
  found.push_back(&portable::kKernels);
  return found;
}

}  // namespace

const std::vector<const Kernels*>& available_kernels() {
  static const std::vector<const Kernels*> kFound = detect();
  return kFound;
}

bool overflows_caches(double bytes) {
  // Not sysconf, which on AMD's CPUs counts caches that this core cannot use.
  static const double kLastLevel = [] {
    double kibibytes = 0;
    std::ifstream("/sys/devices/system/cpu/cpu0/cache/index3/size") >> kibibytes;
    return 1024 * kibibytes;
  }();
  return kLastLevel && bytes > 0.75 * kLastLevel;  // other data needs some of it too
}

const Kernels& select_kernels(std::string isa) {
  const char* forced = std::getenv("CSI_EDGE_ISA");
  if (isa.empty() && forced) isa = forced;
  std::string names;
  for (const Kernels* kernels : available_kernels()) {
    if (isa.empty() || isa == kernels->isa) return *kernels;
    names += (names.empty() ? "" : ", ") + std::string(kernels->isa);
  }
  throw std::invalid_argument("this CPU has no path '" + isa + "'; it has " + names);
}

}  // namespace csi
