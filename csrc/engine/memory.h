// Aligned storage, and the plan by which stages share one block of working memory.
#pragma once

#include <cstdint>
#include <cstring>
#include <new>
#include <utility>
#include <vector>

#include "engine/require.h"
#include "kernels/api.h"

namespace csi {

template <class T>
constexpr T divide_up(T value, T step) {
  return (value + step - 1) / step;
}

template <class T>
constexpr T round_up(T value, T step) {
  return divide_up(value, step) * step;
}

template <class T>
struct AlignedAllocator {
  using value_type = T;
  static constexpr std::align_val_t kAlignment{kWidestVector};

  AlignedAllocator() = default;
  template <class Other>
  AlignedAllocator(const AlignedAllocator<Other>&) {}

  T* allocate(size_t count) { return static_cast<T*>(operator new(count * sizeof(T), kAlignment)); }
  void deallocate(T* data, size_t) { operator delete(data, kAlignment); }
  bool operator==(const AlignedAllocator&) const { return true; }
  bool operator!=(const AlignedAllocator&) const { return false; }
};

template <class T>
using Aligned = std::vector<T, AlignedAllocator<T>>;

// The arena starts as zeros and its regions never overlap, so padding lasts from call to call.
class ArenaPlan {
 public:
  // Also keeps every offset within int32.
  static constexpr double kLimitBytes = 1 << 30;

  // The size is a double so that a product of untrusted sizes cannot wrap before it is checked.
  size_t reserve(double bytes) {
    require(bytes + size_ < kLimitBytes, "the model needs over 1 GiB of working memory");
    constexpr size_t kSlack = 2 * kWidestVector * sizeof(float);
    return std::exchange(size_, size_ + round_up<size_t>(bytes, kWidestVector) + kSlack);
  }

  // One region for each thread.
  std::vector<size_t> reserve_each(int threads, double bytes) {
    std::vector<size_t> offsets(threads);
    for (size_t& offset : offsets) offset = reserve(bytes);
    return offsets;
  }

  size_t size() const { return size_; }

 private:
  size_t size_ = 0;
};

}  // namespace csi
