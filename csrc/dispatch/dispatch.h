// Choosing, at run time, among the kernels that this build has and this CPU can run.
#pragma once

#include <string>
#include <vector>

#include "kernels/api.h"

namespace csi {

// Fastest first.
const std::vector<const Kernels*>& available_kernels();

// An empty name means the one in CSI_EDGE_ISA or, failing that, the fastest.
const Kernels& select_kernels(std::string isa);

// False where the system does not tell their size.
bool overflows_caches(double bytes);

}  // namespace csi
