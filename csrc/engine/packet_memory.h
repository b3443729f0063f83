// Lets a stage skip the packets that the last window held too, which are most of a live window.
// Packets are recognised by a fingerprint of their samples at all receivers, so they may have moved
// or be repeated. The stage's output must have a column for each packet that depends on no other
// packet.
//
// Packets are recognised by a fingerprint of their samples at all receivers, so they may have moved
// or be repeated. The stage's output must have a column for each packet that depends on no other.
#pragma once

#include <algorithm>

#include "engine/stage.h"

namespace csi {

class PacketMemory {
 public:
  PacketMemory(Pipeline& pipeline, const Tensor& output)
      : output_(output),
        packets_(output.columns),
        most_new_(packets_ / 3),
        pitch_(packets_ + most_new_),
        slots_(4 * packets_),
        fingerprints_(pipeline.arena.reserve(2.0 * packets_ * sizeof(uint64_t))),
        table_(pipeline.arena.reserve(double(slots_) * sizeof(int32_t))),
        sources_(pipeline.arena.reserve(double(packets_) * sizeof(int32_t))),
        columns_(
            pipeline.arena.reserve(double(pitch_) * output.planes * output.rows * sizeof(float))),
        new_rows_(pipeline.arena.reserve(double(most_new_) * pipeline.window.planes *
                                         pipeline.window.columns * kMostSampleBytes)) {}

  // `compute(window)` writes the output's first columns for a window of any length up to the usual.
  template <class Compute>
  void run(const Call& call, Compute compute) const {
    const Packets& packets = call.window.first_receiver;
    if (packets.type == SampleType::kComplex128) return compute(call.window);
    const bool is_narrow =
        packets.type == SampleType::kInt16Pairs || packets.type == SampleType::kFloat32;
    const size_t row_bytes = size_t(packets.columns) * (is_narrow ? 4 : kMostSampleBytes);

    if (const int count = find_sources(call, row_bytes); count > most_new_) {
      compute(call.window);
    } else {
      if (count) compute(gather_new(call, row_bytes, count));
      each_row(call, [&](float* out, float* known) { assemble(call, count, out, known); });
    }
    each_row(call, [&](float* out, float* known) { std::copy_n(out, packets_, known); });
    remember_fingerprints(call);
  }

 private:
  static constexpr int kMostSampleBytes = 8;
  static constexpr int kPrefetchBytes = 4096;  // CPUs prefetch only within a page

  static uint64_t mixed(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) * 0x9e3779b97f4a7c15;
    return hash ^ hash >> 29;
  }

  // Fletcher's two running sums, which cost little more than reading the row.
  static uint64_t fingerprint(uint64_t hash, const char* row, size_t bytes) {
    using Words = uint64_t __attribute__((vector_size(16)));
    Words sums[4] = {}, weighted[4] = {};
    size_t at = 0;
    for (; at + sizeof sums <= bytes; at += sizeof sums) {
      __builtin_prefetch(row + at + kPrefetchBytes);
      for (int i = 0; i < 4; ++i) {
        Words words;
        std::memcpy(&words, row + at + i * sizeof words, sizeof words);
        weighted[i] += sums[i] += words;
      }
    }
    Words plain{}, ranked{};
    for (int i = 0; i < 4; ++i) {
      plain = (plain << 17 | plain >> 47) + sums[i];
      ranked = (ranked << 23 | ranked >> 41) + weighted[i];
    }
    for (const uint64_t word : {plain[0], plain[1], ranked[0], ranked[1]}) hash = mixed(hash, word);
    for (uint32_t word; at < bytes; at += sizeof word) {
      std::memcpy(&word, row + at, sizeof word);
      hash = mixed(hash, word);
    }
    return hash;
  }

  // The table holds each remembered packet's place plus 1, so a new arena remembers none.
  int32_t& slot_of(const Call& call, uint64_t print) const {
    const uint64_t* const remembered = call.at<uint64_t>(fingerprints_);
    int32_t* const table = call.at<int32_t>(table_);
    uint32_t slot = (print >> 32) * slots_ >> 32;
    while (table[slot] && remembered[table[slot] - 1] != print)
      slot = slot + 1 < slots_ ? slot + 1 : 0;
    return table[slot];
  }

  // Each packet's column among those remembered; new packets get the columns after them.
  int find_sources(const Call& call, size_t row_bytes) const {
    uint64_t* const prints = call.at<uint64_t>(fingerprints_) + packets_;
    std::fill_n(prints, packets_, uint64_t(call.window.first_receiver.type));
    for (int receiver = 0; receiver < call.window.receivers; ++receiver) {
      const Packets packets = call.window.receiver(receiver);
      for (int n = 0; n < packets_; ++n) {
        prints[n] = fingerprint(prints[n], packets.data + n * packets.row_bytes, row_bytes);
      }
    }
    int count = 0;
    for (int n = 0; n < packets_; ++n) {
      const int32_t place = slot_of(call, prints[n]);
      call.at<int32_t>(sources_)[n] = place ? place - 1 : packets_ + count++;
    }
    return count;
  }

  Window gather_new(const Call& call, size_t row_bytes, int count) const {
    char* out = call.at<char>(new_rows_);
    Window gathered = call.window;
    gathered.first_receiver.data = out;
    gathered.first_receiver.rows = count;
    gathered.first_receiver.row_bytes = row_bytes;
    gathered.receiver_bytes = count * row_bytes;
    for (int receiver = 0; receiver < gathered.receivers; ++receiver) {
      const Packets packets = call.window.receiver(receiver);
      for (int n = 0; n < packets_; ++n) {
        if (call.at<int32_t>(sources_)[n] < packets_) continue;
        out = std::copy_n(packets.data + n * packets.row_bytes, row_bytes, out);
      }
    }
    return gathered;
  }

  void assemble(const Call& call, int count, float* out, float* known) const {
    const int32_t* const sources = call.at<int32_t>(sources_);
    std::copy_n(out, count, known + packets_);
    for (int n = 0; n < packets_; ++n) out[n] = known[sources[n]];
  }

  void remember_fingerprints(const Call& call) const {
    uint64_t* const remembered = call.at<uint64_t>(fingerprints_);
    std::copy_n(remembered + packets_, packets_, remembered);
    std::fill_n(call.at<int32_t>(table_), slots_, 0);
    for (int n = 0; n < packets_; ++n) slot_of(call, remembered[n]) = n + 1;
  }

  template <class Each>
  void each_row(const Call& call, Each each) const {
    float* known = call.at<float>(columns_);
    for (int plane = 0; plane < output_.planes; ++plane) {
      for (int row = 0; row < output_.rows; ++row, known += pitch_) {
        each(output_.at<float>(call.arena, row, plane), known);
      }
    }
  }

  const Tensor output_;
  const int packets_, most_new_, pitch_;
  const uint32_t slots_;
  const size_t fingerprints_, table_, sources_, columns_, new_rows_;
};

}  // namespace csi
