// The record formats of the tools that log a Wi-Fi card's CSI.
#pragma once

#include "formats/cards/packet.h"

namespace csi::formats {

enum class CardSkip {
  kNone,
  kNoCsi,
  kImpossible,
  kUnknownDevice,
  kUnknownVersion,
  kTooManyStreams
};
// Each reads well after a count.
inline constexpr std::array kCardSkipReasons = {
    "",
    "frames without CSI",
    "with impossible counts or values",
    "from a device that PicoScenes added after the AX210 and SoapySDR",
    "in an unknown version of PicoScenes' frames",
    "past the limit of 65536 streams",
};

struct RecordExtent {
  size_t size = 0;       // 0: no record starts here. Too small where the header itself is cut
  bool certain = false;  // so much of the header agrees that other bytes will not pass for it
};

// `measure` looks at no more than this.
inline constexpr size_t kRecordHeadBytes = 64;

struct RecordFormat {
  const char* name;
  RecordExtent (*measure)(Bytes bytes);
  CardSkip (*parse)(Bytes record, CardPacket& packet);  // of a whole record that `measure` passed
};

extern const RecordFormat kIntel5300, kAtherosLittle, kAtherosBig, kFeitCsi, kPicoScenes;

// Shared by the formats.
void read_mac_header(Bytes frame, CardPacket& packet);
void read_antenna_selection(uint8_t selection, CardPacket& packet);

}  // namespace csi::formats
