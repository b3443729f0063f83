// What packets' samples show of a bad signal. streams/checks.py judges by it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace csi::streams {

// One receiver's packets, in any form that a user may give. A packet's own samples are contiguous.
struct Plane {
  enum class Type { kInt16Pairs, kComplex64, kComplex128, kFloat32, kFloat64 };

  const uint8_t* data;
  Type type;
  size_t packets, width, sample_bytes;
  ptrdiff_t stride;  // bytes from one packet to the next

  const uint8_t* row(size_t packet) const { return data + ptrdiff_t(packet) * stride; }
  // Whether a packet has exactly the samples of the one before. No working radio does that.
  bool repeats(size_t packet) const;
};

// Whether more than `most` packets in a row repeat the one before them.
bool repeats_over(const Plane& plane, size_t most);

// Leaves out the packets at both ends that every receiver repeats, and returns their number.
size_t trim_padding(std::vector<Plane>& planes);

// A subcarrier is faint if it holds only noise, and junk if it is constant or far too strong.
enum Column : uint8_t { kLive, kFaint, kJunk };
// The levels are those of about `measured` packets.
std::vector<Column> classify_columns(const Plane& plane, size_t measured);

}  // namespace csi::streams
