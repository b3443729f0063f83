// A view of untrusted bytes. Callers check `size` before they read.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

namespace csi::formats {

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the loads below assume this");

struct Bytes {
  const uint8_t* data = nullptr;
  size_t size = 0;

  uint8_t operator[](size_t at) const { return data[at]; }
  Bytes from(size_t at) const { return {data + at, size - at}; }
  Bytes slice(size_t at, size_t length) const { return {data + at, length}; }

  template <typename T>
  T little(size_t at) const {
    T value;
    std::memcpy(&value, data + at, sizeof value);
    return value;
  }
  uint16_t big16(size_t at) const { return __builtin_bswap16(little<uint16_t>(at)); }
};

}  // namespace csi::formats
