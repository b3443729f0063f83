// Dynamic time warping of some frames onto one template, in time and memory that grow linearly.
#pragma once

#include <vector>

#include "cycles/trellis.h"
#include "kernels/api.h"

namespace csi {

// The point of each frame. The path begins at one of the first `entries` points, and ends where
// it scores best. With a `drop`, it ends at its peak once it has fallen that far below it, so it
// may be shorter than the frames.
std::vector<int32_t> align(const Kernels& kernels, Vectors frames, const bool* still,
                           Vectors points, int entries, float drop);

}  // namespace csi
