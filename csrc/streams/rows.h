// A row is one packet's samples, in one of the forms that the engine reads in place.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

namespace csi::streams {

enum class SampleType { kInt16Pair, kAmplitude, kComplex };  // the last two are float32

struct RowFormat {
  SampleType type;
  size_t width;

  size_t bytes() const { return width * (type == SampleType::kComplex ? 8 : 4); }
  bool operator==(RowFormat other) const { return type == other.type && width == other.width; }
};

struct Sample {
  float real, imaginary;
};

inline Sample sample_at(const uint8_t* row, SampleType type, size_t column) {
  if (type == SampleType::kInt16Pair) {
    int16_t pair[2];
    std::memcpy(pair, row + 4 * column, 4);
    return {float(pair[0]), float(pair[1])};
  }
  Sample sample{};
  if (type == SampleType::kAmplitude) {
    std::memcpy(&sample.real, row + 4 * column, 4);
  } else {
    std::memcpy(&sample, row + 8 * column, 8);
  }
  return sample;
}

// As memcmp, but that -0 equals 0: a signal that was multiplied by 0 keeps its signs. Samples of
// every type are whole 32-bit words.
inline bool same_samples(const uint8_t* a, const uint8_t* b, size_t bytes) {
  for (size_t at = 0; at < bytes; at += 4) {
    uint32_t x, y;
    std::memcpy(&x, a + at, 4);
    std::memcpy(&y, b + at, 4);
    if (x != y && (x | y) << 1) return false;
  }
  return true;
}

// Returns whether every value is kept exactly.
inline bool to_int16(const float* values, size_t count, int16_t* out) {
  int changed = 0;
  for (size_t n = 0; n < count; ++n) {
    // Adding 1.5 * 2^23 leaves a small whole number in the low bits, with no cast that may
    // overflow.
    const float shifted = values[n] + 12582912.f;
    int32_t bits;
    std::memcpy(&bits, &shifted, sizeof bits);
    out[n] = static_cast<int16_t>(bits);
    changed |= static_cast<float>(out[n]) != values[n];
  }
  return !changed;
}

// `to` is the type of `from`, or complex.
inline void copy_row(const uint8_t* row, RowFormat from, uint8_t* out, SampleType to) {
  if (from.type == to) {
    std::memcpy(out, row, from.bytes());
    return;
  }
  for (size_t column = 0; column < from.width; ++column) {
    const Sample sample = sample_at(row, from.type, column);
    std::memcpy(out + 8 * column, &sample, 8);
  }
}

}  // namespace csi::streams
