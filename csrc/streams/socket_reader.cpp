#include "streams/socket_reader.h"

#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>

#include <cerrno>
#include <ctime>
#include <system_error>

#include "formats/frame.h"
#include "formats/nexmon.h"
#include "streams/timing.h"

namespace csi::streams {
namespace {

constexpr size_t kAtOnce = 32;
// The largest datagram, and a cache line so that the buffers do not all share the same sets.
constexpr size_t kBufferBytes = 65536 + 64;
constexpr uint16_t kRawIpLink = 101;
constexpr int64_t kLongestWait = 30 * kSecond;  // in the socket; more means that the clock was set

int64_t nanoseconds(const timespec& time) { return time.tv_sec * kSecond + time.tv_nsec; }

int64_t now(clockid_t clock) {
  timespec time;
  clock_gettime(clock, &time);
  return nanoseconds(time);
}

#ifdef __linux__
using Message = mmsghdr;

int receive(int descriptor, Message* messages, size_t count) {
  return recvmmsg(descriptor, messages, count, MSG_DONTWAIT, nullptr);
}

// The socket asks for SO_TIMESTAMPNS_OLD, whose fields are `long` whatever the size of time_t.
std::optional<int64_t> stamp_of(msghdr& header) {
  const cmsghdr* control = CMSG_FIRSTHDR(&header);
  long fields[2];
  if (!control || control->cmsg_len < CMSG_LEN(sizeof fields)) return std::nullopt;
  std::memcpy(fields, CMSG_DATA(control), sizeof fields);
  return fields[0] * kSecond + fields[1];
}
#else
struct Message {
  msghdr msg_hdr;
  size_t msg_len;
};

int receive(int descriptor, Message* messages, size_t count) {
  size_t done = 0;
  for (ssize_t size; done < count; messages[done++].msg_len = size) {
    if ((size = recvmsg(descriptor, &messages[done].msg_hdr, MSG_DONTWAIT)) < 0) break;
  }
  return done ? int(done) : -1;
}

std::optional<int64_t> stamp_of(msghdr&) { return std::nullopt; }
#endif

formats::Bytes address_of(const void* sender) {
  if (static_cast<const sockaddr*>(sender)->sa_family != AF_INET6) {
    return {reinterpret_cast<const uint8_t*>(&static_cast<const sockaddr_in*>(sender)->sin_addr),
            4};
  }
  const in6_addr& address = static_cast<const sockaddr_in6*>(sender)->sin6_addr;
  return formats::Bytes{address.s6_addr, 16}.from(IN6_IS_ADDR_V4MAPPED(&address) ? 12 : 0);
}

}  // namespace

void PacketBatch::add(const Received& packet) {
  entries_.push_back({packet.time, bytes_.size(), packet.receiver.size(), packet.payload.size});
  bytes_.insert(bytes_.end(), packet.receiver.begin(), packet.receiver.end());
  bytes_.insert(bytes_.end(), packet.payload.data, packet.payload.data + packet.payload.size);
}

Received PacketBatch::operator[](size_t place) const {
  const Entry& entry = entries_.at(place);
  const uint8_t* start = bytes_.data() + entry.at;
  return {{reinterpret_cast<const char*>(start), entry.receiver_size},
          entry.time,
          {start + entry.receiver_size, entry.payload_size}};
}

SocketReader::SocketReader(bool ip_frames)
    : ip_frames_(ip_frames),
      buffers_(new uint8_t[kAtOnce * kBufferBytes]) {}  // pages that are never written cost nothing

PacketBatch SocketReader::read(int descriptor, double timeout_s, size_t most,
                               int64_t clock_origin) {
  PacketBatch batch;
  pollfd waiting{descriptor, POLLIN, 0};
  if (poll(&waiting, 1, int(std::ceil(std::clamp(timeout_s, 0.0, 1e6) * 1000))) <= 0) return batch;

  Message messages[kAtOnce];
  iovec buffers[kAtOnce];
  sockaddr_in6 senders[kAtOnce];
  alignas(cmsghdr) char controls[kAtOnce][64];
  while (batch.datagrams < most) {
    const size_t wanted = std::min(kAtOnce, most - batch.datagrams);
    for (size_t n = 0; n < wanted; ++n) {
      buffers[n] = {&buffers_[n * kBufferBytes], kBufferBytes};
      msghdr& header = messages[n].msg_hdr = {};
      header.msg_name = &senders[n];
      header.msg_namelen = sizeof senders[n];
      header.msg_iov = &buffers[n];
      header.msg_iovlen = 1;
      header.msg_control = controls[n];
      header.msg_controllen = sizeof controls[n];
    }
    const int count = receive(descriptor, messages, wanted);
    if (count < 0 && errno != EAGAIN && errno != ENETDOWN && errno != EINTR) {
      throw std::system_error(errno, std::generic_category());
    }
    const int64_t read_at = clock_origin + now(CLOCK_MONOTONIC), wall = now(CLOCK_REALTIME);
    for (int n = 0; n < count; ++n) {
      const int64_t waited = wall - stamp_of(messages[n].msg_hdr).value_or(wall);
      const int64_t arrived = read_at - (0 <= waited && waited < kLongestWait ? waited : 0);
      const formats::Bytes datagram{&buffers_[n * kBufferBytes], messages[n].msg_len};
      if (const auto packet = unpack(datagram, &senders[n], arrived)) {
        batch.add(*packet);
        batch.least_delay = std::min(batch.least_delay, arrived - packet->time);
      }
    }
    batch.datagrams += std::max(count, 0);
    if (count < int(wanted)) break;
  }
  return batch;
}

std::optional<Received> SocketReader::unpack(formats::Bytes bytes, const void* sender,
                                             int64_t arrived) {
  formats::Datagram datagram{};
  if (ip_frames_) {
    formats::Packet packet;
    const bool is_csi =
        parse_frame(bytes, kRawIpLink, datagram) == formats::Skip::kNone &&
        parse_payload(datagram.payload, formats::Chip::kInt16, packet) == formats::Skip::kNone;
    if (!is_csi) datagram = {};
  } else if (Opener::is_envelope(bytes)) {
    return opener.open(bytes, arrived);
  } else if (Opener::is_payload(bytes)) {
    datagram = {address_of(sender), bytes};
  }
  if (!datagram.payload.size) {
    ++opener.refused[kNotCsi];
    return std::nullopt;
  }
  const std::string_view address(reinterpret_cast<const char*>(datagram.source.data),
                                 datagram.source.size);
  if (address != address_) {
    address_ = address;
    address_text_ = formats::address_text(datagram.source);
  }
  return Received{address_text_, arrived, datagram.payload};
}

}  // namespace csi::streams
