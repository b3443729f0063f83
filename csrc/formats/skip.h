// Why a record gave no CSI.
#pragma once

#include <array>
#include <cstddef>

namespace csi::formats {

enum class Skip {
  kNone,
  kNoTime,
  kLinkType,
  kNotIp,
  kNotUdp,
  kFragment,
  kOtherPort,
  kCutShort,
  kNoMagic,
  kUnknownLayout,
  kUnknownChip,
  kTooManyStreams,
};

// Each reads well after a count.
inline constexpr std::array kSkipReasons = {
    "",
    "without a usable timestamp",
    "of a link type without CSI (capture on wlan0, not on mon0)",
    "not IP",
    "IP but not UDP",
    "IP fragments",
    "UDP on a port other than 5500",
    "cut short (check the snapshot length)",
    "without the Nexmon magic bytes",
    "with the Nexmon magic bytes but an unknown header or length",
    "from an unknown chip (name it with --chip)",
    "past the limit of 65536 streams",
};
static_assert(kSkipReasons.size() == static_cast<size_t>(Skip::kTooManyStreams) + 1);

}  // namespace csi::formats
