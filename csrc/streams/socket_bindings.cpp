// The part of csi_edge._streams that receives: conversions only.
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <system_error>

#include "streams/socket_reader.h"

namespace py = pybind11;
using namespace py::literals;

namespace csi::streams {
namespace {

// An identity is whatever bytes were sent.
py::str to_text(std::string_view bytes) {
  return py::reinterpret_steal<py::str>(
      PyUnicode_DecodeUTF8(bytes.data(), bytes.size(), "replace"));
}

py::tuple to_tuple(const Received& packet) {
  const py::bytes payload(reinterpret_cast<const char*>(packet.payload.data), packet.payload.size);
  return py::make_tuple(to_text(packet.receiver), packet.time, payload);
}

py::object open(Opener& opener, std::string_view datagram, int64_t arrived) {
  const auto packet =
      opener.open({reinterpret_cast<const uint8_t*>(datagram.data()), datagram.size()}, arrived);
  return packet ? py::object(to_tuple(*packet)) : py::none();
}

py::dict take_refused(Opener& opener) {
  py::dict counts;
  for (size_t reason = 0; reason < kRefusalReasons.size(); ++reason) {
    if (const int64_t count = std::exchange(opener.refused[reason], 0))
      counts[kRefusalReasons[reason]] = count;
  }
  return counts;
}

py::list senders(const Opener& opener) {
  py::list found;
  for (const auto& [name, each] : opener.senders()) {
    found.append(py::make_tuple(to_text(name), each.clock_offset, each.packets, each.lost));
  }
  return found;
}

py::list shared_identities(const Opener& opener, int64_t now) {
  py::list found;
  for (const std::string& name : opener.shared_identities(now)) found.append(to_text(name));
  return found;
}

PacketBatch read(SocketReader& reader, int descriptor, double timeout_s, size_t most,
                 int64_t clock_origin) {
  try {
    const py::gil_scoped_release unlocked;
    return reader.read(descriptor, timeout_s, most, clock_origin);
  } catch (const std::system_error& error) {
    errno = error.code().value();
    PyErr_SetFromErrno(PyExc_OSError);
    throw py::error_already_set();
  }
}

}  // namespace

void bind_sockets(py::module_& module) {
  py::class_<ClockOffset>(module, "ClockOffset")
      .def(py::init())
      .def("update", &ClockOffset::update, "sent_ns"_a, "arrived_ns"_a);
  py::class_<Opener>(module, "Opener")
      .def(py::init())
      .def("open", &open, "datagram"_a, "arrived_ns"_a)
      .def("take_refused", &take_refused)
      .def("senders", &senders)
      .def("shared_identities", &shared_identities, "now_ns"_a);
  py::class_<PacketBatch>(module, "PacketBatch")
      .def("__len__", &PacketBatch::size)
      .def("__getitem__", [](const PacketBatch& batch, size_t n) { return to_tuple(batch[n]); })
      .def_readonly("least_delay_ns", &PacketBatch::least_delay)
      .def_readonly("datagrams", &PacketBatch::datagrams);
  py::class_<SocketReader>(module, "SocketReader")
      .def(py::init<bool>(), "ip_frames"_a)
      .def("read", &read)
      .def_readonly("opener", &SocketReader::opener);
}

}  // namespace csi::streams
