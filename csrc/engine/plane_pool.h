// Average pooling of maps whose channels are planes, as PyTorch lays them out.
#pragma once

#include <algorithm>

#include "engine/memory.h"

namespace csi {

// `plane` is the first of `count`. Narrow planes leave the vectors empty, so several at a time
// become the channels of one map.
inline void pool_planes(const Kernels& kernels, PoolArgs plane, ptrdiff_t count) {
  constexpr int kWideEnough = 48, kTogether = 16;
  const int size = plane.rows * plane.columns;
  const bool narrow = plane.columns < kWideEnough && size < INT32_MAX / kTogether;
  const int step = narrow && count > 1 ? std::min<ptrdiff_t>(count, kTogether) : 1;
  Aligned<float> map(step > 1 ? step * size : 0), pooled(map.size());
  for (; count > 0; count -= step, plane.input += step * size, plane.out += step * size) {
    const int channels = std::min<ptrdiff_t>(count, step);
    if (channels == 1) {
      kernels.average_pool(plane);
      continue;
    }
    kernels.transpose(plane.input, channels, size, map.data());
    kernels.average_pool(
        {map.data(), plane.rows, plane.columns, channels, plane.radius, pooled.data()});
    kernels.transpose(pooled.data(), size, channels, plane.out);
  }
}

}  // namespace csi
