// The part of csi_edge._streams that looks at samples. _streams.pyi documents it.
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <algorithm>

#include "streams/symptoms.h"

namespace py = pybind11;

namespace csi::streams {
namespace {

// Null tones show in any packet, so a few clear a window. A verdict rests on more.
constexpr size_t kPacketsToClear = 3, kPacketsToJudge = 16;

// The first plane of an array that has `leading` axes before its packets.
Plane first_plane(const py::array& samples, int leading) {
  using Type = Plane::Type;
  const char code = samples.dtype().char_();
  const bool is_pairs = code == 'h';
  const size_t place = std::string_view("hFDfd").find(code);  // in the order of `Type`
  const py::ssize_t bytes = samples.itemsize() * (1 + is_pairs);
  const bool fits =
      place != std::string_view::npos && samples.ndim() == leading + 2 + is_pairs &&
      samples.shape(leading) && samples.shape(leading + 1) &&
      (samples.shape(leading + 1) == 1 || samples.strides(leading + 1) == bytes) &&
      (!is_pairs || (samples.shape(leading + 2) == 2 && samples.strides(leading + 2) == 2));
  if (!fits) throw py::value_error("these are no packets with contiguous samples");
  return {
      static_cast<const uint8_t*>(samples.data()), Type(place),   size_t(samples.shape(leading)),
      size_t(samples.shape(leading + 1)),          size_t(bytes), samples.strides(leading)};
}

py::array_t<bool> repeated_packets(const py::array& rows) {
  const Plane plane = first_plane(rows, 0);
  py::array_t<bool> repeats(plane.packets);
  bool* out = repeats.mutable_data();
  for (size_t packet = 0; packet < plane.packets; ++packet) out[packet] = plane.repeats(packet);
  return repeats;
}

py::array_t<uint8_t> column_kinds(const py::array& rows) {
  const std::vector<Column> columns = classify_columns(first_plane(rows, 0), kPacketsToJudge);
  return py::array_t<uint8_t>(columns.size(), reinterpret_cast<const uint8_t*>(columns.data()));
}

std::vector<py::ssize_t> suspect_windows(const py::array& windows, size_t most_padding,
                                         size_t most_repeats,
                                         const py::array_t<int32_t, py::array::c_style>& columns,
                                         double too_many_null) {
  const auto has_symptom = [&](const Plane& plane) {
    if (repeats_over(plane, most_repeats)) return true;
    if (!columns.size()) return false;
    const std::vector<Column> kinds = classify_columns(plane, kPacketsToClear);
    const auto is_null = [&](int32_t column) { return kinds.at(column) != kLive; };
    return std::count_if(columns.data(), columns.data() + columns.size(), is_null) >= too_many_null;
  };
  std::vector<py::ssize_t> suspects;
  for (py::ssize_t window = 0; window < windows.shape(0); ++window) {
    std::vector<Plane> planes(windows.shape(1), first_plane(windows, 2));
    for (size_t receiver = 0; receiver < planes.size(); ++receiver) {
      planes[receiver].data = static_cast<const uint8_t*>(windows.data(window, receiver));
    }
    if (trim_padding(planes) > most_padding ||
        std::any_of(planes.begin(), planes.end(), has_symptom)) {
      suspects.push_back(window);
    }
  }
  return suspects;
}

}  // namespace

void bind_symptoms(py::module_& module) {
  module.def("repeated_packets", &repeated_packets);
  module.def("column_kinds", &column_kinds);
  module.def("suspect_windows", &suspect_windows);
  module.attr("LIVE") = int(kLive);
  module.attr("FAINT") = int(kFaint);
}

}  // namespace csi::streams
