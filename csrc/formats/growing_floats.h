// An array whose final size is unknown, and whose memory NumPy takes over without a copy.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <new>

namespace csi::formats {

// Unlike std::vector, realloc grows a large block by remapping it, so each page is written once.
class GrowingFloats {
 public:
  size_t size() const { return size_; }
  const float* data() const { return data_.get(); }

  // Returns `count` new, uninitialised elements.
  float* extend(size_t count) {
    if (size_ + count > capacity_) grow(size_ + count);
    size_ += count;
    return data_.get() + size_ - count;
  }

  // The caller frees the result with std::free.
  float* release() {
    reallocate(std::max<size_t>(size_, 1));
    size_ = capacity_ = 0;
    return data_.release();
  }

 private:
  struct Free {
    void operator()(float* data) const { std::free(data); }
  };

  void reallocate(size_t capacity) {
    auto* moved = static_cast<float*>(std::realloc(data_.get(), capacity * sizeof(float)));
    if (!moved) throw std::bad_alloc();
    static_cast<void>(data_.release());
    data_.reset(moved);
    capacity_ = capacity;
  }

  void grow(size_t needed) {
    // Just under a power of two, which leaves room for malloc's header: Linux aligns a mapping
    // for huge pages only where its length is a multiple of theirs.
    constexpr size_t kHeader = 16;
    size_t block = 1024;
    for (; block - kHeader < needed; block *= 2) {
      if (block > SIZE_MAX / 16) throw std::bad_alloc();
    }
    // Below 32 MiB a 64-bit glibc may serve a block from the heap, where growing it copies.
    // Pages that are never written cost nothing.
    const bool large = block * sizeof(float) >= 2 << 20;
    if (large && sizeof(void*) == 8) block = std::max(block, (32 << 20) / sizeof(float));
    reallocate(block - kHeader);
#ifdef MADV_HUGEPAGE
    // Page faults would otherwise cost more than decoding. Advice on part of a mapping splits it,
    // which makes realloc copy, so this covers every page that the block touches.
    if (large) {
      const auto start = reinterpret_cast<uintptr_t>(data_.get());
      const uintptr_t lead = start % sysconf(_SC_PAGESIZE);
      madvise(reinterpret_cast<void*>(start - lead), lead + capacity_ * sizeof(float),
              MADV_HUGEPAGE);
    }
#endif
  }

  std::unique_ptr<float, Free> data_;
  size_t size_ = 0, capacity_ = 0;
};

}  // namespace csi::formats
