#include "formats/nexmon.h"

namespace csi::formats {
namespace {

constexpr uint16_t kMagic = 0x1111;
constexpr uint16_t kChipFiller = 0xdead;  // sent by all chips until October 2019

// Byte offsets; 0 marks a field that the layout lacks. The chanspec follows the core field, and
// the chip code follows the chanspec.
struct Layout {
  Header header;
  bool long_magic;
  uint8_t transmitter, rssi, frame_type, sequence, core, samples, trailer;
};

// No two have both the same magic and the same length, so the payload picks its layout.
constexpr Layout kLayouts[] = {
    {Header::kMagic4, true, 4, 0, 0, 10, 12, 18, 0},
    {Header::kRssi18, false, 4, 2, 3, 10, 12, 18, 0},
    {Header::kPlus44, true, 10, 26, 22, 24, 38, 44, 0},
    {Header::kGain70, false, 4, 2, 3, 10, 12, 70, 0},
    {Header::kUbilocate, false, 4, 0, 0, 10, 12, 18, 128},
    {Header::kMobisys14, true, 4, 0, 0, 0, 0, 14, 0},
};

const Layout* find_layout(Bytes payload) {
  const bool long_magic = payload.little<uint16_t>(2) == kMagic;
  for (const Layout& layout : kLayouts) {
    if (layout.long_magic && !long_magic) continue;
    for (size_t width = 64; width <= kMaxWidth; width *= 2) {
      const size_t size = layout.samples + 4 * width + layout.trailer;
      const bool one_short = layout.header == Header::kMobisys14 && payload.size == size - 4;
      if (payload.size == size || one_short) return &layout;
    }
  }
  return nullptr;
}

// Each encoding leaves its own bits unused. A few samples may hold PHY status instead.
std::optional<Chip> chip_from_samples(Bytes samples) {
  const auto is_14_bit = [](int16_t value) { return value >= -8192 && value < 8192; };
  size_t pairs = 0, words23 = 0, words30 = 0;
  for (size_t at = 0; at < samples.size; at += 4) {
    pairs += is_14_bit(samples.little<int16_t>(at)) && is_14_bit(samples.little<int16_t>(at + 2));
    words23 += samples.little<uint32_t>(at) >> 23 == 0;
    words30 += samples.little<uint32_t>(at) >> 30 == 0;
  }
  const size_t most = samples.size / 4 * 9 / 10;
  if (pairs >= most) return Chip::kInt16;
  if (words23 >= most) return Chip::k4358;
  if (words30 >= most) return Chip::k4366c0;
  return std::nullopt;
}

std::optional<Chip> find_chip(Bytes payload, const Layout& layout, Bytes samples) {
  if (layout.header == Header::kUbilocate) return Chip::k4366c0;  // its chip field is a counter
  if (layout.header == Header::kMobisys14) return Chip::kInt16;
  switch (payload.little<uint16_t>(layout.core + 4)) {
    case 1:
      return Chip::k4339;
    case 3:
      return Chip::k4358;
    case 101:
      return Chip::k43455c0;
    case 105:
    case 106:
      return Chip::k4366c0;
    case kChipFiller:
      return chip_from_samples(samples);
    default:
      return std::nullopt;
  }
}

void read_antennas(Bytes payload, const Layout& layout, Packet& packet) {
  if (layout.header == Header::kUbilocate) {
    packet.core = payload[layout.core] / 4;
    packet.spatial_stream = payload[layout.core] % 4;
  } else {
    const uint8_t both = payload[layout.core] | payload[layout.core + 1];  // 4366c0: the second
    packet.core = both & 7;
    packet.spatial_stream = both >> 3 & 7;
  }
}

template <size_t kRealAt, typename Part>
void decode_int16(Bytes samples, Part* __restrict out) {
  for (size_t i = 0; i < samples.size / 4; ++i) {
    out[2 * i] = samples.little<int16_t>(4 * i + kRealAt);
    out[2 * i + 1] = samples.little<int16_t>(4 * i + (2 - kRealAt));
  }
}

// From bit 0 up: a signed exponent, then magnitude and sign of the imaginary and of the real part.
template <int kMagnitudeBits, int kExponentBits>
void decode_packed(Bytes samples, float* __restrict out) {
  for (size_t i = 0; i < samples.size / 4; ++i) {
    const auto word = samples.little<uint32_t>(4 * i);
    const int exponent = static_cast<int32_t>(word << (32 - kExponentBits)) >> (32 - kExponentBits);
    const auto part = [exponent](uint32_t field) {
      const uint32_t bits = (field >> kMagnitudeBits) << 31 | uint32_t(exponent + 127) << 23;
      float signed_scale;
      std::memcpy(&signed_scale, &bits, sizeof bits);
      return static_cast<int32_t>(field & ((1 << kMagnitudeBits) - 1)) * signed_scale;
    };
    out[2 * i] = part(word >> (kExponentBits + kMagnitudeBits + 1));
    out[2 * i + 1] = part(word >> kExponentBits);
  }
}

}  // namespace

bool Packet::contradicts_chanspec() const {
  return chanspec && width() != size_t{16} << (*chanspec >> 11 & 7);
}

Skip parse_payload(Bytes payload, std::optional<Chip> chip, Packet& packet) {
  if (payload.size < 4 || payload.little<uint16_t>(0) != kMagic) return Skip::kNoMagic;
  const Layout* layout = find_layout(payload);
  if (!layout) return Skip::kUnknownLayout;

  packet = {};
  packet.header = layout->header;
  packet.samples = payload.slice(layout->samples, payload.size - layout->samples - layout->trailer);
  std::memcpy(packet.transmitter.data(), payload.data + layout->transmitter, 6);
  if (layout->rssi) packet.rssi = payload.little<int8_t>(layout->rssi);
  if (layout->sequence) packet.sequence = payload.little<uint16_t>(layout->sequence);
  if (layout->core) {
    read_antennas(payload, *layout, packet);
    packet.chanspec = payload.little<uint16_t>(layout->core + 2);
  }
  if (!chip) chip = find_chip(payload, *layout, packet.samples);
  // The 4366c0 does not report the frame type and sends 0.
  if (layout->frame_type && (chip != Chip::k4366c0 || payload[layout->frame_type])) {
    packet.frame_type = payload[layout->frame_type];
  }
  if (!chip) return Skip::kUnknownChip;
  packet.chip = *chip;
  return Skip::kNone;
}

void decode_samples(const Packet& packet, float* out) {
  if (packet.chip == Chip::k4358) return decode_packed<8, 5>(packet.samples, out);
  if (packet.chip == Chip::k4366c0) return decode_packed<11, 6>(packet.samples, out);
  if (packet.header == Header::kMagic4) return decode_int16<2>(packet.samples, out);
  decode_int16<0>(packet.samples, out);
}

void decode_samples(const Packet& packet, int16_t* out) {
  if (packet.header == Header::kMagic4) return decode_int16<2>(packet.samples, out);
  decode_int16<0>(packet.samples, out);
}

}  // namespace csi::formats
