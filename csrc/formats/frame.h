// Finds the UDP datagram of Nexmon's port in a link-layer frame.
#pragma once

#include <string>

#include "formats/bytes.h"
#include "formats/skip.h"

namespace csi::formats {

struct Datagram {
  Bytes source;   // an IPv4 or IPv6 address
  Bytes payload;  // by the UDP length: a Pi leaves stray bytes after it
};

Skip parse_frame(Bytes frame, uint16_t link_type, Datagram& datagram);

std::string address_text(Bytes address);

}  // namespace csi::formats
