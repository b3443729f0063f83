// Decodes the small captures of a data set one after another, with no Python between them.
//
// Only a sound file is taken: a pcap or a card's log that is whole, whose times rise and whose
// packets all differ. The general reader takes any other, and says what is wrong with it.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "formats/bytes.h"
#include "formats/nexmon.h"

namespace csi::streams {

inline constexpr size_t kLargestSmallCapture = 1 << 20;

struct SmallStream {
  std::string kind;  // equal for streams that differ only in their packets
  size_t offset;     // of its rows, in bytes
  size_t width;
  bool is_int16;  // pairs; else complex64
  std::vector<int64_t> time_ns;
  std::vector<float> rssi;
  std::vector<uint16_t> sequence;
};

struct SmallCapture {
  std::vector<SmallStream> streams;  // in the decoder's order; none if the file is not taken
  std::vector<std::pair<const char*, uint64_t>> skipped;
};

class SmallCaptureReader {
 public:
  explicit SmallCaptureReader(std::optional<formats::Chip> chip) : chip_(chip) {}

  // Adds the file's samples to `rows`.
  SmallCapture read(const std::string& path);

  // The samples of all files since `forget_rows`, which frees their memory for the next ones.
  formats::Bytes rows() const { return {reinterpret_cast<const uint8_t*>(rows_.data()), used_}; }
  void forget_rows() { used_ = 0; }

 private:
  SmallCapture decode(formats::Bytes content);
  bool decode_pcap(formats::Bytes content, SmallCapture& capture);
  bool decode_card_log(formats::Bytes content, SmallCapture& capture);
  bool add(SmallStream stream, const float* parts, SmallCapture& capture);

  std::optional<formats::Chip> chip_;
  std::vector<uint8_t> content_;
  std::vector<int16_t> rows_;
  size_t used_ = 0;  // bytes of `rows_`
};

}  // namespace csi::streams
