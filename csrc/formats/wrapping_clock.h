// The microsecond counter of a radio, which wraps after 32 bits: every 72 minutes.
#pragma once

#include <cstdint>
#include <optional>

namespace csi::formats {

class WrappingClock {
 public:
  // A wider counter passes through, and so does a step back that is no wrap.
  int64_t unwrapped_us(uint64_t counter) {
    const auto now = static_cast<int64_t>(counter % kMostUs);
    const int64_t step = now - last_.value_or(now);
    if (step > -kPeriodUs && step < kNearWrapUs - kPeriodUs) wrapped_ += kPeriodUs;
    if (step < kPeriodUs && step > kPeriodUs - kNearWrapUs) wrapped_ -= kPeriodUs;
    wrapped_ %= kMostUs;
    last_ = now;
    return now + wrapped_;
  }

  static constexpr int64_t kMostUs = int64_t{1} << 51;  // three of them fit int64 as nanoseconds

 private:
  static constexpr int64_t kPeriodUs = int64_t{1} << 32, kNearWrapUs = 1 << 28;
  std::optional<int64_t> last_;
  int64_t wrapped_ = 0;
};

}  // namespace csi::formats
