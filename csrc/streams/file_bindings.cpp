// The part of csi_edge._streams that serves files. _streams.pyi documents it.
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "streams/small_captures.h"

namespace py = pybind11;

namespace csi::streams {
namespace {

constexpr size_t kRowBytesAtOnce = 1 << 20;  // they stay in the cache until they are written

template <typename T>
py::array_t<T> to_array(const std::vector<T>& values) {
  py::array_t<T> array(values.size());
  std::copy(values.begin(), values.end(), array.mutable_data());
  return array;
}

// A radio's antennas hear the same packets, so they share one set of columns.
py::tuple to_python(const SmallCapture& capture, size_t first_offset) {
  py::tuple kinds(capture.streams.size()), streams(capture.streams.size());
  py::object time_ns, rssi, sequence;
  for (size_t at = 0; at < capture.streams.size(); ++at) {
    const SmallStream &stream = capture.streams[at], &before = capture.streams[at ? at - 1 : 0];
    if (!at || stream.time_ns != before.time_ns) time_ns = to_array(stream.time_ns);
    if (!at || stream.rssi != before.rssi) rssi = to_array(stream.rssi);
    if (!at || stream.sequence != before.sequence) sequence = to_array(stream.sequence);
    kinds[at] = py::bytes(stream.kind);
    streams[at] = py::make_tuple(first_offset + stream.offset, stream.width, stream.is_int16,
                                 time_ns, rssi, sequence);
  }
  py::dict skipped;
  for (const auto& [reason, count] : capture.skipped) skipped[reason] = count;
  return py::make_tuple(kinds, streams, skipped);
}

py::list read_small_captures(const std::vector<std::string>& paths,
                             const std::optional<std::string>& chip, const py::function& write) {
  SmallCaptureReader reader(chip ? formats::chip_named(*chip) : std::nullopt);
  py::list found;
  while (found.size() < paths.size()) {
    std::vector<SmallCapture> captures;
    reader.forget_rows();
    {
      size_t next = found.size();
      const py::gil_scoped_release unlocked;
      while (next < paths.size() && reader.rows().size < kRowBytesAtOnce) {
        captures.push_back(reader.read(paths[next++]));
      }
    }
    const auto [rows, size] = reader.rows();
    const size_t offset = size ? write(py::memoryview::from_memory(rows, size)).cast<size_t>() : 0;
    for (const SmallCapture& capture : captures) found.append(to_python(capture, offset));
  }
  return found;
}

}  // namespace

void bind_files(py::module_& module) { module.def("read_small_captures", &read_small_captures); }

}  // namespace csi::streams
