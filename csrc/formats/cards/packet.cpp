#include "formats/cards/packet.h"

#include <cmath>

namespace csi::formats {
namespace {

struct Filler {
  size_t first, count;
};

Filler filler(const CardPacket& packet) {
  if (packet.packing == Packing::kInt16 || packet.packing == Packing::kInt16ImaginaryFirst) {
    if (packet.tones == 498) return {242, 14};
    if (packet.tones == 2020) return {996, 28};
  }
  return {packet.tones, 0};
}

// At least 17 bits, and 20 where `bit` is a multiple of 4.
uint32_t bits_at(Bytes bytes, size_t bit) {
  return (bytes.little<uint16_t>(bit / 8) | uint32_t{bytes[bit / 8 + 2]} << 16) >> bit % 8;
}

// Fields of two parts, `step` bits apart. Gathering them first lets the rest be vectorised.
template <int kBits, bool kRealFirst>
void unpack_fields(Bytes bytes, size_t bit, size_t step, size_t count, float* out) {
  uint32_t fields[kMaxCardTones];
  for (size_t tone = 0; tone + 1 < count; ++tone, bit += step) {
    fields[tone] = bytes.little<uint32_t>(bit / 8) >> bit % 8;
  }
  fields[count - 1] = bits_at(bytes, bit);  // a fourth byte may lie past the end
  for (size_t tone = 0; tone < count; ++tone) {
    const int32_t first = static_cast<int32_t>(fields[tone] << (32 - kBits)) >> (32 - kBits);
    const int32_t second = static_cast<int32_t>(fields[tone] << (32 - 2 * kBits)) >> (32 - kBits);
    out[2 * tone] = static_cast<float>(kRealFirst ? first : second);
    out[2 * tone + 1] = static_cast<float>(kRealFirst ? second : first);
  }
}

template <size_t kRealAt>
void unpack_int16(Bytes pairs, size_t count, float* out) {
  for (size_t tone = 0; tone < count; ++tone) {
    out[2 * tone] = pairs.little<int16_t>(4 * tone + kRealAt);
    out[2 * tone + 1] = pairs.little<int16_t>(4 * tone + 2 - kRealAt);
  }
}

template <typename T>
void unpack_floats(const CardPacket& packet, size_t antenna, size_t stream, float* out) {
  const auto [per_tone, per_stream, per_antenna] = packet.strides;
  for (size_t part = 0; part < 2 * packet.tones; ++part) {
    const size_t sample = part / 2 * per_tone + stream * per_stream + antenna * per_antenna;
    out[part] = static_cast<float>(packet.samples.little<T>((2 * sample + part % 2) * sizeof(T)));
  }
}

template <typename T>
bool all_finite(Bytes values) {
  for (size_t at = 0; at + sizeof(T) <= values.size; at += sizeof(T)) {
    if (!(std::abs(values.little<T>(at)) <= 1e15)) return false;
  }
  return true;
}

}  // namespace

bool is_complete(const CardPacket& packet) {
  if (packet.antennas - 1 >= kMaxAntennas || packet.streams - 1 >= kMaxAntennas ||
      packet.tones - 1 >= kMaxCardTones) {
    return false;
  }
  const size_t count = packet.tones * packet.antennas * packet.streams, size = packet.samples.size;
  const auto [per_tone, per_stream, per_antenna] = packet.strides;
  const uint64_t last = uint64_t{packet.tones - 1} * per_tone +
                        uint64_t{packet.streams - 1} * per_stream +
                        uint64_t{packet.antennas - 1} * per_antenna;
  switch (packet.packing) {
    case Packing::kBytesAfter3Bits:
      return packet.tones == 30 && size >= 2 * count + 12;
    case Packing::kTenBits:
      return size >= (20 * count + 7) / 8;
    case Packing::kFloat:
      return last < size / 8;
    case Packing::kDouble:
      return last < size / 16;
    default:
      return size == 4 * count;
  }
}

size_t kept_tones(const CardPacket& packet) { return packet.tones - filler(packet).count; }

bool is_finite(const CardPacket& packet) {
  if (packet.packing == Packing::kFloat) return all_finite<float>(packet.samples);
  return packet.packing != Packing::kDouble || all_finite<double>(packet.samples);
}

void unpack(const CardPacket& packet, size_t antenna, size_t stream, float* out) {
  const size_t pairs = packet.antennas * packet.streams;
  const Bytes samples = packet.samples;
  switch (packet.packing) {
    case Packing::kBytesAfter3Bits:
      return unpack_fields<8, true>(samples, 3 + 16 * (antenna * packet.streams + stream),
                                    3 + 16 * pairs, packet.tones, out);
    case Packing::kTenBits:
      // The antenna runs fastest: in real logs, those samples share each step of a chain's gain.
      return unpack_fields<10, false>(samples, 20 * (stream * packet.antennas + antenna),
                                      20 * pairs, packet.tones, out);
    case Packing::kFloat:
      return unpack_floats<float>(packet, antenna, stream, out);
    case Packing::kDouble:
      return unpack_floats<double>(packet, antenna, stream, out);
    default:
      const auto run = packet.packing == Packing::kInt16 ? unpack_int16<0> : unpack_int16<2>;
      const Bytes row = samples.from(4 * packet.tones * (antenna * packet.streams + stream));
      const auto [first, count] = filler(packet);
      run(row, first, out);
      run(row.from(4 * (first + count)), packet.tones - first - count, out + 2 * first);
  }
}

}  // namespace csi::formats
