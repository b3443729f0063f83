#include "formats/frame.h"

#include <arpa/inet.h>
#include <sys/socket.h>

namespace csi::formats {
namespace {

constexpr uint16_t kNexmonPort = 5500;
constexpr uint8_t kUdp = 17;
constexpr size_t kUdpHeader = 8, kIpv4Header = 20, kIpv6Header = 40;

Skip parse_udp(Bytes udp, Datagram& datagram) {
  if (udp.size < kUdpHeader) return Skip::kCutShort;
  // Forwarding may rewrite either port.
  if (udp.big16(0) != kNexmonPort && udp.big16(2) != kNexmonPort) return Skip::kOtherPort;
  const size_t length = udp.big16(4);
  if (length < kUdpHeader || length > udp.size) return Skip::kCutShort;
  datagram.payload = udp.slice(kUdpHeader, length - kUdpHeader);
  return Skip::kNone;
}

Skip parse_ip(Bytes ip, Datagram& datagram) {
  if (ip.size < kIpv4Header) return Skip::kCutShort;
  const int version = ip[0] >> 4;
  if (version == 6) {
    if (ip.size < kIpv6Header) return Skip::kCutShort;
    datagram.source = ip.slice(8, 16);
    return ip[6] == kUdp ? parse_udp(ip.from(kIpv6Header), datagram) : Skip::kNotUdp;
  }
  const size_t header = (ip[0] & 15) * 4;
  if (version != 4 || header < kIpv4Header) return Skip::kNotIp;
  if (ip[9] != kUdp) return Skip::kNotUdp;
  if (ip.big16(6) & 0x3fff) return Skip::kFragment;
  datagram.source = ip.slice(12, 4);
  return header <= ip.size ? parse_udp(ip.from(header), datagram) : Skip::kCutShort;
}

// For link headers that name what follows by an EtherType.
Skip parse_typed(Bytes frame, size_t type_at, size_t header, Datagram& datagram) {
  while (frame.size >= header) {
    const uint16_t type = frame.big16(type_at);
    if (type == 0x0800 || type == 0x86dd) return parse_ip(frame.from(header), datagram);
    if (type != 0x8100 && type != 0x88a8) return Skip::kNotIp;
    type_at = header + 2;  // past a VLAN tag
    header += 4;
  }
  return Skip::kCutShort;
}

}  // namespace

Skip parse_frame(Bytes frame, uint16_t link_type, Datagram& datagram) {
  switch (link_type) {
    case 1:  // Ethernet
      return parse_typed(frame, 12, 14, datagram);
    case 113:  // Linux cooked
      return parse_typed(frame, 14, 16, datagram);
    case 276:  // Linux cooked, version 2
      return parse_typed(frame, 0, 20, datagram);
    case 0:  // BSD and Windows loopback
    case 108:
      return frame.size < 4 ? Skip::kCutShort : parse_ip(frame.from(4), datagram);
    case 12:  // raw IP, under each number that it has had
    case 14:
    case 101:
    case 228:
    case 229:
      return parse_ip(frame, datagram);
    default:
      return Skip::kLinkType;
  }
}

std::string address_text(Bytes address) {
  char text[INET6_ADDRSTRLEN];
  return inet_ntop(address.size == 4 ? AF_INET : AF_INET6, address.data, text, sizeof text);
}

}  // namespace csi::formats
