// The module csi_edge._streams: conversions only. _streams.pyi documents it.
#include <pybind11/complex.h>
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <cstring>

#include "streams/motion_meter.h"
#include "streams/resampler.h"
#include "streams/socket_reader.h"

namespace py = pybind11;
using namespace py::literals;

namespace csi::streams {
namespace {

template <typename T>
using Column = py::array_t<T, py::array::c_style | py::array::forcecast>;
using Shape = std::vector<py::ssize_t>;

// Of a C-contiguous array with `leading` axes before its rows.
RowFormat format_of(const py::array& rows, int leading) {
  if (rows.flags() & py::array::c_style && rows.ndim() > leading) {
    const size_t width = rows.shape(leading);
    const int axes = rows.ndim() - leading;
    if (axes == 2 && py::isinstance<py::array_t<int16_t>>(rows) && rows.shape(leading + 1) == 2) {
      return {SampleType::kInt16Pair, width};
    }
    if (axes == 1 && py::isinstance<py::array_t<float>>(rows))
      return {SampleType::kAmplitude, width};
    if (axes == 1 && py::isinstance<py::array_t<std::complex<float>>>(rows)) {
      return {SampleType::kComplex, width};
    }
  }
  throw py::value_error("rows are contiguous int16 pairs, float32 or complex64");
}

// New, or a view of `data` that keeps `owner` alive.
py::array rows_array(RowFormat format, Shape shape, Shape strides = {}, const void* data = nullptr,
                     py::handle owner = {}) {
  const bool pairs = format.type == SampleType::kInt16Pair;
  shape.push_back(format.width);
  if (pairs) shape.push_back(2);
  if (data) strides.push_back(format.type == SampleType::kComplex ? 8 : 4);
  if (data && pairs) strides.push_back(2);
  const py::dtype type = pairs ? py::dtype::of<int16_t>()
                         : format.type == SampleType::kAmplitude
                             ? py::dtype::of<float>()
                             : py::dtype::of<std::complex<float>>();
  return py::array(type, std::move(shape), std::move(strides), data, owner);
}

py::tuple steady_times(const Column<int64_t>& given) {
  Column<int64_t> steady(given.size());
  int64_t* out = steady.mutable_data();
  Clock clock;
  bool was_set_back = false;
  for (py::ssize_t n = 0; n < given.size(); ++n) {
    const Clock::Reading reading = clock.push(given.data()[n]);
    if (reading.retracts) out[n - 1] = reading.time_before;
    out[n] = reading.time;
    was_set_back |= reading.set_back;
  }
  return py::make_tuple(steady, was_set_back);
}

// The values as int16, or None if that would change any.
py::object as_int16(const Column<float>& values) {
  Column<int16_t> whole(Shape(values.shape(), values.shape() + values.ndim()));
  return to_int16(values.data(), values.size(), whole.mutable_data()) ? py::object(whole)
                                                                      : py::none();
}

py::tuple nearest_packets(const Grid& grid, const Column<int64_t>& times, int64_t first,
                          size_t count) {
  if (!times.size()) throw py::value_error("there are no packets");
  Column<py::ssize_t> places(count);
  Column<bool> near(count);
  py::ssize_t* place = places.mutable_data();
  bool* is_near = near.mutable_data();
  const int64_t limit = grid.near();
  for (size_t n = 0; n < count; ++n) {
    const int64_t wanted = grid.time(first + n);
    place[n] = nearest(times.data(), times.size(), wanted);
    is_near[n] = std::abs(shifted(times.data()[place[n]], -wanted)) <= limit;
  }
  return py::make_tuple(places, near);
}

template <typename Number>
py::array gather(const TickRing& ring, py::ssize_t count, Number number) {
  py::array rows = rows_array(ring.format, {py::ssize_t(ring.receivers), count});
  auto* out = static_cast<uint8_t*>(rows.mutable_data());
  for (size_t receiver = 0; receiver < ring.receivers; ++receiver) {
    for (py::ssize_t n = 0; n < count; ++n, out += ring.format.bytes()) {
      std::memcpy(out, ring.row(receiver, number(receiver, n)), ring.format.bytes());
    }
  }
  return rows;
}

py::array take(const TickRing& ring, const Column<int64_t>& ticks) {
  return gather(ring, ticks.size(),
                [&](size_t r, size_t n) { return ring.number(r, ticks.data()[n]); });
}

py::array window(py::handle self, int64_t first, py::ssize_t count) {
  const auto& ring = self.cast<const TickRing&>();
  if (count > 0 && ring.lie_together(first, count)) {
    const Shape strides{py::ssize_t(ring.receiver_bytes()), py::ssize_t(ring.format.bytes())};
    return rows_array(ring.format, {py::ssize_t(ring.receivers), count}, strides,
                      ring.row(0, first), self);
  }
  const int64_t held = std::max(std::min(first, ring.end - 1), ring.first());
  return gather(ring, count, [&](size_t r, int64_t n) {
    return ring.number(r, held) + std::max<int64_t>(first + n - held, 0);
  });
}

template <bool (TickRing::*kFlag)(size_t, int64_t) const>
py::array flags(const TickRing& ring, int64_t first, int64_t stop) {
  Column<bool> found(
      Shape{py::ssize_t(ring.receivers), py::ssize_t(std::max(stop, first) - first)});
  bool* out = found.mutable_data();
  for (size_t receiver = 0; receiver < ring.receivers; ++receiver) {
    for (int64_t tick = first; tick < stop; ++tick) *out++ = (ring.*kFlag)(receiver, tick);
  }
  return found;
}

py::array held_rows(const PacketQueue& queue) {
  py::array rows = rows_array(queue.format, {py::ssize_t(queue.size())});
  if (queue.size()) std::memcpy(rows.mutable_data(), queue.row(0), rows.nbytes());
  return rows;
}

py::tuple arrivals(const PacketQueue& queue) {
  const size_t count = queue.arrivals().size();
  Column<int64_t> times(count);
  Column<float> rssi(count);
  Column<int32_t> sequence(count);
  size_t n = 0;
  for (const Arrival& each : queue.arrivals()) {
    times.mutable_data()[n] = each.time;
    rssi.mutable_data()[n] = each.rssi;
    sequence.mutable_data()[n++] = each.sequence;
  }
  return py::make_tuple(times, rssi, sequence);
}

// Several streams' packets, handed out as if they arrived by their times. A stream may come in
// several parts, one for each radio channel, so kUnrouted announces each part that begins or
// resumes.
class MergedRows {
 public:
  void add(Resampler::Queue queue, Column<int64_t> times, py::array rows,
           std::optional<Column<float>> rssi, std::optional<Column<int32_t>> sequence,
           std::optional<Column<int64_t>> order) {
    const py::ssize_t count = times.size();
    const auto fits = [count](const auto& column) { return !column || column->size() == count; };
    if (!queue || !(format_of(rows, 1) == queue->format) || rows.shape(0) != count || !fits(rssi) ||
        !fits(sequence) || !fits(order)) {
      throw py::value_error("the arrays of a stream do not fit each other");
    }
    std::vector<int64_t> turns(count);
    const int64_t* by = order ? order->data() : times.data();
    Clock clock;
    for (py::ssize_t n = 0; n < count; ++n) {
      // One damaged time in the future must not hold back the packets behind it.
      turns[n] = clock.push(std::min(by[n], by[std::min(n + 1, count - 1)])).time;
    }
    parts_.push_back({queue, times, rows, rssi, sequence, std::move(turns)});
  }

  Due feed(Resampler& resampler) {
    while (Part* part = next()) {
      if (!part->is_announced) {
        for (Part& each : parts_) each.is_announced &= each.queue != part->queue;
        part->is_announced = true;
        announced = part - parts_.data();
        return Due::kUnrouted;
      }
      const size_t n = part->at;
      const Arrival arrival{part->times.data()[n], part->rssi ? part->rssi->data()[n] : NAN,
                            part->sequence ? part->sequence->data()[n] : -1};
      const auto* rows = static_cast<const uint8_t*>(part->rows.data());
      const Due due =
          resampler.add_row(*part->queue, arrival, rows + n * part->queue->format.bytes());
      part->at += due < Due::kUnrouted;
      if (due != Due::kNothing) return due;
    }
    return Due::kNothing;
  }

  size_t announced = 0;  // the place of that part

 private:
  struct Part {
    Resampler::Queue queue;
    Column<int64_t> times;
    py::array rows;
    std::optional<Column<float>> rssi;
    std::optional<Column<int32_t>> sequence;
    std::vector<int64_t> turns;
    size_t at = 0;
    bool is_announced = false;

    std::pair<int64_t, size_t> turn() const { return {turns[at], at}; }
  };

  Part* next() {
    Part* found = nullptr;
    for (Part& part : parts_) {
      if (part.at < part.turns.size() && (!found || part.turn() < found->turn())) found = &part;
    }
    return found;
  }

  std::vector<Part> parts_;
};

Due add_packet(Resampler& resampler, py::handle packet) {
  const auto [receiver, time, payload] =
      packet.cast<std::tuple<std::string, int64_t, py::object>>();
  Py_buffer view;
  if (PyObject_GetBuffer(payload.ptr(), &view, PyBUF_SIMPLE)) throw py::error_already_set();
  const std::unique_ptr<Py_buffer, void (*)(Py_buffer*)> release(&view, PyBuffer_Release);
  return resampler.add_datagram(receiver, time,
                                {static_cast<uint8_t*>(view.buf), size_t(view.len)});
}

// Returns what is due, and the place of the first packet that has not been taken.
template <typename Add>
std::pair<int, size_t> feed(size_t at, size_t count, Add add) {
  for (; at < count; ++at) {
    if (const Due due = add(at); due != Due::kNothing)
      return {int(due), at + (due < Due::kUnrouted)};
  }
  return {int(Due::kNothing), at};
}

Resampler make_resampler(const std::optional<std::string>& chip, int64_t timeout, int64_t kept) {
  const auto& names = formats::kChipNames;
  const auto found = std::find(names.begin(), names.end(), chip.value_or(""));
  if (found == names.end()) return {std::nullopt, timeout, kept};
  return {formats::Chip(found - names.begin()), timeout, kept};
}

py::dict dropped(const Resampler& resampler) {
  py::dict counts;
  for (size_t reason = 0; reason < kDropReasons.size(); ++reason) {
    if (resampler.drops[reason]) counts[kDropReasons[reason]] = resampler.drops[reason];
  }
  return counts;
}

std::vector<float> levels_of_rows(MotionMeter& meter, const py::array& rows) {
  const RowFormat format = format_of(rows, 2);
  std::vector<const uint8_t*> step(rows.shape(0));
  std::vector<float> levels;
  for (py::ssize_t n = 0; n < rows.shape(1); ++n) {
    for (size_t r = 0; r < step.size(); ++r) step[r] = static_cast<const uint8_t*>(rows.data(r, n));
    levels.push_back(meter.push(step, format));
  }
  return levels;
}

std::vector<std::pair<int64_t, float>> levels_of_ticks(MotionMeter& meter, const TickRing& ring,
                                                       int64_t from, int64_t every, int64_t delay) {
  if (every < 1 || from < 0) throw py::value_error("no such ticks");
  std::vector<const uint8_t*> step(ring.receivers);
  std::vector<std::pair<int64_t, float>> levels;
  for (int64_t tick = (from + every - 1) / every * every; tick < ring.end; tick += every) {
    for (size_t r = 0; r < step.size(); ++r) step[r] = ring.row(r, ring.number(r, tick));
    const float level = meter.push(step, ring.format);
    if (!std::isnan(level)) levels.emplace_back(tick - delay, level);
  }
  return levels;
}

}  // namespace

void bind_files(py::module_& module);
void bind_sockets(py::module_& module);
void bind_symptoms(py::module_& module);

PYBIND11_MODULE(_streams, module) {
  bind_files(module);
  bind_sockets(module);
  bind_symptoms(module);
  const std::pair<const char*, Due> dues[] = {
      {"NOTHING", Due::kNothing},   {"TICKS", Due::kTicks}, {"REVIEW", Due::kReview},
      {"UNROUTED", Due::kUnrouted}, {"GAP", Due::kGap},     {"SET_BACK", Due::kSetBack}};
  for (const auto& [name, due] : dues) module.attr(name) = int(due);

  module.def("as_int16", &as_int16, "values"_a);
  module.def("packet_rate",
             [](const Column<int64_t>& times) { return packet_rate(times.data(), times.size()); });
  module.def("steady_times", &steady_times, "time_ns"_a);
  py::class_<Grid>(module, "Grid")
      .def(py::init<int64_t, double>(), "origin_ns"_a, "rate_hz"_a)
      .def_readonly("origin_ns", &Grid::origin)
      .def_readonly("rate_hz", &Grid::rate_hz)
      .def_property_readonly("near_ns", &Grid::near)
      .def("time", &Grid::time, "tick"_a)
      .def("tick", &Grid::tick, "time_ns"_a)
      .def("nearest", &nearest_packets, "time_ns"_a, "first"_a, "count"_a)
      .def("__reduce__", [](py::handle self) {
        return py::make_tuple(py::type::of(self),
                              py::make_tuple(self.attr("origin_ns"), self.attr("rate_hz")));
      });
  py::class_<RowFormat>(module, "RowFormat")
      .def(py::init([](const py::array& rows) { return format_of(rows, 1); }), "rows"_a)
      .def_property_readonly("type", [](RowFormat format) { return int(format.type); })
      .def_property_readonly("bytes", &RowFormat::bytes);
  py::class_<PacketQueue, Resampler::Queue>(module, "PacketQueue")
      .def(py::init<RowFormat, int64_t, bool>(), "format"_a, "patience_ns"_a, "keeps_late"_a)
      .def("__len__", &PacketQueue::size)
      .def_readonly("format", &PacketQueue::format)
      .def_readonly("began_ns", &PacketQueue::began)
      .def_property_readonly(
          "first_ns",
          [](const PacketQueue& queue) { return queue.size() ? *queue.times() : queue.latest(); })
      .def_property_readonly("latest_ns", &PacketQueue::latest)
      .def_property_readonly("frozen_ns", &PacketQueue::frozen_for)
      .def_readonly("turn", &PacketQueue::turn)
      .def_readonly("received", &PacketQueue::received)
      .def_readonly("in_use", &PacketQueue::in_use)
      .def_readwrite("ignored", &PacketQueue::ignored)
      .def_readwrite("offset_ns", &PacketQueue::offset)
      .def_readwrite("gap_from_ns", &PacketQueue::gap_from)
      .def("turn_before", &PacketQueue::turn_before, "age_ns"_a)
      .def("rows", &held_rows)
      .def("arrivals", &arrivals)
      .def("clear", [](PacketQueue& queue) {
        if (!queue.in_use) queue.pop(queue.size());
      });
  py::class_<TickRing, std::shared_ptr<TickRing>>(module, "TickRing")
      .def(py::init<RowFormat, size_t, Grid, bool, size_t, size_t>())
      .def_readonly("grid", &TickRing::grid)
      .def_readonly("end", &TickRing::end)
      .def_readonly("alive_from", &TickRing::alive_from)
      .def_property_readonly("first", &TickRing::first)
      .def("time_ns", &TickRing::time, "tick"_a)
      .def("tick_at", &TickRing::tick, "time_ns"_a)
      .def("take", &take, "ticks"_a)
      .def("window", &window, "first"_a, "count"_a)
      .def("measured", &flags<&TickRing::measured>, "first"_a, "stop"_a)
      .def("repeated", &flags<&TickRing::repeated>, "first"_a, "stop"_a)
      .def("coverage", &TickRing::coverage, "first"_a, "stop"_a);
  py::class_<MergedRows>(module, "MergedRows")
      .def(py::init())
      .def("add", &MergedRows::add)
      .def_readonly("announced", &MergedRows::announced)
      .def("feed",
           [](MergedRows& rows, Resampler& resampler) { return int(rows.feed(resampler)); });
  py::class_<Resampler>(module, "Resampler")
      .def(py::init(&make_resampler), "chip"_a, "timeout_ns"_a, "kept_ns"_a)
      .def("feed",
           [](Resampler& self, const PacketBatch& packets, size_t at) {
             return feed(at, packets.size(), [&](size_t n) {
               const auto [receiver, time, payload] = packets[n];
               return self.add_datagram(receiver, time, payload);
             });
           })
      .def("feed",
           [](Resampler& self, const py::list& packets, size_t at) {
             return feed(at, packets.size(),
                         [&](size_t n) { return add_packet(self, packets[n]); });
           })
      .def_property_readonly("unrouted_format", &Resampler::unrouted_format)
      .def("route", &Resampler::route, "queue"_a.none(false))
      .def("unroute", &Resampler::unroute)
      .def("start", &Resampler::start, "ring"_a.none(false), "hop"_a)
      .def("use", &Resampler::use)
      .def("stop", &Resampler::stop)
      .def("cut", &Resampler::cut, "at_end"_a)
      .def("broke",
           [](const Resampler& self, const PacketQueue& queue) { return self.broken == &queue; })
      .def_property_readonly("reached_ns", &Resampler::reached)
      .def_property_readonly("awaited_ns", &Resampler::awaited)
      .def_property_readonly("dropped", &dropped)
      .def_readonly("turn", &Resampler::turn);
  py::class_<MotionMeter>(module, "MotionMeter")
      .def(py::init<std::vector<size_t>, size_t, size_t>(), "columns"_a, "lag"_a, "smoothing"_a)
      .def("push", &levels_of_rows, "rows"_a)
      .def("push_ticks", &levels_of_ticks);
}

}  // namespace csi::streams
