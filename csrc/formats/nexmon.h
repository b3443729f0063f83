// The payload of a Nexmon CSI datagram: its header layouts and sample encodings.
#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <string_view>

#include "formats/bytes.h"
#include "formats/skip.h"

namespace csi::formats {

// kInt16 is a 4339 or a 43455c0 whose header does not say which.
enum class Chip : uint8_t { k4339, k43455c0, k4358, k4366c0, kInt16 };
inline constexpr std::array kChipNames = {"4339", "43455c0", "4358", "4366c0", "4339 or 43455c0"};

enum class Header : uint8_t { kMagic4, kRssi18, kPlus44, kMobisys14, kGain70, kUbilocate };
inline constexpr std::array kHeaderNames = {"magic4",    "rssi18", "plus44",
                                            "mobisys14", "gain70", "ubilocate"};

inline constexpr size_t kMaxWidth = 256;

inline std::optional<Chip> chip_named(std::string_view name) {
  const auto found = std::find(kChipNames.begin(), kChipNames.end(), name);
  if (found == kChipNames.end()) return std::nullopt;
  return static_cast<Chip>(found - kChipNames.begin());
}

struct Packet {
  Header header;
  Chip chip;
  Bytes samples;  // 4 bytes a subcarrier
  std::array<uint8_t, 6> transmitter;
  std::optional<int8_t> rssi;
  std::optional<uint8_t> frame_type;
  std::optional<uint16_t> sequence;
  std::optional<uint16_t> chanspec;
  uint8_t core;
  uint8_t spatial_stream;

  size_t width() const { return samples.size / 4; }
  bool contradicts_chanspec() const;
};

// `chip` overrides the header's chip code. After kUnknownChip every other field is still set.
Skip parse_payload(Bytes payload, std::optional<Chip> chip, Packet& packet);

// Writes width() pairs of real and imaginary part.
void decode_samples(const Packet& packet, float* out);
// Likewise, for the chips that send int16: all but the 4358 and the 4366c0.
void decode_samples(const Packet& packet, int16_t* out);

}  // namespace csi::formats
