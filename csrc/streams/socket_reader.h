// Reads a socket's datagrams in batches, each with the kernel's time of its arrival.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "streams/envelope.h"

namespace csi::streams {

class PacketBatch {
 public:
  void add(const Received& packet);
  size_t size() const { return entries_.size(); }
  Received operator[](size_t place) const;

  int64_t least_delay = INT64_MAX;  // from a packet's own time to its arrival
  size_t datagrams = 0;             // that were read, also those that gave no packet

 private:
  struct Entry {
    int64_t time;
    size_t at, receiver_size, payload_size;
  };

  std::vector<Entry> entries_;
  std::vector<uint8_t> bytes_;  // each packet's receiver and then its payload
};

class SocketReader {
 public:
  // A packet socket gives `ip_frames`. A UDP socket gives envelopes, and bare payloads, whose
  // receiver is the sender's address.
  explicit SocketReader(bool ip_frames);

  // Waits for the first datagram, and takes what is there. A signal ends the wait.
  // `clock_origin` is our clock's time at CLOCK_MONOTONIC's 0.
  PacketBatch read(int descriptor, double timeout_s, size_t most, int64_t clock_origin);

  Opener opener;

 private:
  std::optional<Received> unpack(formats::Bytes datagram, const void* sender, int64_t arrived);

  bool ip_frames_;
  std::unique_ptr<uint8_t[]> buffers_;
  std::string address_, address_text_;  // the last sender's
};

}  // namespace csi::streams
