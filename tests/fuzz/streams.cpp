// A seeded fuzzer for csrc/streams: datagrams go from a socket to ticks. Build it with sanitizers.
#include <netinet/in.h>
#include <sys/socket.h>

#include "fuzzing.h"
#include "streams/motion_meter.h"
#include "streams/resampler.h"
#include "streams/socket_reader.h"

namespace csi::streams {
namespace {

using namespace fuzzing;

constexpr int64_t kPeriod = kSecond / 20, kTimeout = 2 * kSecond;
constexpr size_t kReceivers = 3, kWidth = 64, kCapacity = 40;

Input decoded_payload() { return "CSID" + number(2, 2) + "{}" + noise(6 + 8 * below(4)); }

int64_t wild_time() {
  return one_of<int64_t>({INT64_MIN, -1, 0, kMaxTime, INT64_MAX, int64_t(generator())});
}

Input envelope(const Input& content) {
  static uint64_t sequence = 0;
  const Input identity = below(4) ? Input(1, char('a' + below(3))) : noise(below(70));
  const auto time = [] { return number(below(4) ? sequence * kPeriod : wild_time(), 8); };
  return "CSIR\1" + number(below(2), 1) + number(identity.size(), 2) + number(below(20) == 0, 4) +
         number(below(20) ? ++sequence : generator(), 8) + time() + time() + identity + content;
}

Input ip_frame(const Input& content) {
  return number(0x45, 8) + number(0x1101, 4) + noise(8) + number(0x157c157c, 4, true) +
         number(8 + content.size(), 2, true) + "cs" + content;
}

// A UDP socket on the loopback interface that sends to itself.
int open_socket() {
  const int descriptor = socket(AF_INET, SOCK_DGRAM, 0);
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  socklen_t size = sizeof address;
  auto* any = reinterpret_cast<sockaddr*>(&address);
  require(!bind(descriptor, any, size) && !getsockname(descriptor, any, &size) &&
              !connect(descriptor, any, size),
          "a socket opens");
  return descriptor;
}

bool try_socket(SocketReader& reader, const Input& datagram) {
  static const int descriptor = open_socket();
  require(send(descriptor, datagram.data(), datagram.size(), 0) >= 0, "a datagram is sent");
  reader.opener.refused = {};
  const PacketBatch batch = reader.read(descriptor, 10, 8, 0);
  int64_t refused = -reader.opener.refused[kLost];
  for (const int64_t count : reader.opener.refused) refused += count;
  require(batch.datagrams == 1 && batch.size() + refused == 1, "it is delivered or counted");
  require(!batch.size() || batch[0].payload.size <= datagram.size(), "stays inside the datagram");
  return batch.size();
}

// The reader's buffers are longer than any datagram, and would hide a read past its end.
bool try_envelope(const Input& datagram) {
  static Opener opener;
  static int64_t now = 0;
  const Exact exact(datagram);
  const auto packet = opener.open(exact.bytes(), now += below(100) ? kPeriod : 5 * kSecond);
  require(opener.shared_identities(now).size() <= 512, "few senders are remembered");
  require(!packet || (0 <= packet->time && packet->time <= kMaxTime), "the time is in range");
  return packet.has_value();
}

bool try_datagram(const Input& datagram) {
  Resampler resampler(std::nullopt, kTimeout, kTimeout);
  const Exact exact(datagram);
  require(resampler.add_datagram("a", 0, exact.bytes()) == Due::kUnrouted, "it has no route yet");
  const auto format = resampler.unrouted_format();
  if (!format) return false;
  const auto queue = std::make_shared<PacketQueue>(*format, kTimeout, false);
  resampler.route(queue);
  resampler.add_datagram("a", wild_time(), exact.bytes());
  require(queue->size() == 1, "it is taken once it has a route");
  return true;
}

void read_all(const TickRing& ring, MotionMeter& meter) {
  for (int64_t tick = ring.first() - 2; tick < ring.end + 2; ++tick) {
    std::vector<const uint8_t*> rows;
    for (size_t r = 0; r < kReceivers; ++r) rows.push_back(ring.row(r, ring.number(r, tick)));
    const float level = meter.push(rows, ring.format);
    require(std::isnan(level) || std::abs(level) < 1.001f, "a level is a correlation");
    ring.tick(ring.time(tick));
  }
  const double coverage = ring.coverage(ring.end - 10, ring.end);
  require(0 <= coverage && coverage <= 1, "coverage is a share");
}

// Receivers with unruly clocks are put to use and given up at random. Returns whether any ticks
// came.
bool try_traffic() {
  const bool resamples = below(2);
  const RowFormat format{SampleType::kInt16Pair, kWidth};
  Resampler resampler(std::nullopt, kTimeout, kTimeout);
  const auto ring = std::make_shared<TickRing>(format, kReceivers, Grid{0, 20}, resamples,
                                               kCapacity, 1 + below(kCapacity));
  resampler.start(ring, 1 + below(ring->window));
  MotionMeter meter({0, 1, 2, 3, 4, 5, kWidth - 1}, 3, 5);
  std::vector<Resampler::Queue> queues;
  for (size_t r = 0; r < kReceivers; ++r) {
    queues.push_back(std::make_shared<PacketQueue>(format, 2 * kTimeout, !resamples));
  }
  int64_t clocks[kReceivers] = {};
  Input samples = noise(format.bytes());
  for (size_t packets = below(300); packets > 0; --packets) {
    const size_t r = below(kReceivers);
    PacketQueue& queue = *queues[r];
    clocks[r] += below(40) ? kPeriod : one_of({0, -1, -30, -900, 30, 50, 900}) * kPeriod;
    if (below(4)) samples = noise(format.bytes());
    const Arrival arrival{below(60) ? clocks[r] : wild_time(), NAN, -1};
    const Due due = resampler.add_row(queue, arrival, Exact(samples).bytes().data);
    if (due >= Due::kGap || !below(50)) {
      resampler.use(r, nullptr);
    } else if (!queue.in_use && queue.size() && !below(8)) {
      queue.offset = below(4) ? 0 : shifted(0, wild_time());
      resampler.use(r, queues[r]);
    }
    for (int hops = 0; hops < 3; ++hops) resampler.cut(!below(50));
    if (!below(50)) read_all(*ring, meter);
  }
  return ring->end > 0;
}

Input any_payload() { return below(3) ? payload() : decoded_payload(); }

}  // namespace
}  // namespace csi::streams

int main(int count, char** arguments) {
  using namespace csi::streams;
  const size_t inputs = start(count, arguments);
  static SocketReader udp(false), interface(true);
  fuzz("UDP socket", inputs / 4,
       [] { return try_socket(udp, mutated(below(2) ? envelope(any_payload()) : any_payload())); });
  fuzz("interface", inputs / 4, [] { return try_socket(interface, mutated(ip_frame(payload()))); });
  fuzz("envelope", inputs, [] { return try_envelope(mutated(envelope(decoded_payload()))); });
  fuzz("datagram", inputs, [] { return try_datagram(mutated(any_payload())); });
  fuzz("traffic", inputs / 20, try_traffic);
}
