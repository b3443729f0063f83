// csi_edge._engine: following taught motions, and aligning frames with one of them.
#include <pybind11/stl.h>

#include "bindings/arrays.h"
#include "cycles/alignment.h"
#include "cycles/follower.h"
#include "dispatch/dispatch.h"

namespace csi::bindings {
namespace {

using Flags = py::array_t<bool, py::array::c_style | py::array::forcecast>;

Vectors to_vectors(const Floats& array) {
  require(array.ndim() == 2 && array.shape(0) < 1 << 30 && array.shape(1) < 1 << 16,
          "frames and points are (count, dimensions)");
  return {array.data(), int(array.shape(0)), int(array.shape(1))};
}

const bool* flag_for_each(const Vectors& frames, const Flags& still) {
  require(still.ndim() == 1 && still.size() == frames.count, "each frame needs its flag");
  return still.data();
}

Follower build_follower(const std::vector<Floats>& templates, const std::vector<bool>& endless,
                        int patience, const std::string& isa) {
  std::vector<Vectors> views;
  for (const Floats& points : templates) views.push_back(to_vectors(points));
  return Follower(select_kernels(isa), views, endless, patience);
}

std::vector<Passage> push_frames(Follower& follower, const Floats& frames, const Flags& still) {
  const Vectors view = to_vectors(frames);
  return follower.push(view, flag_for_each(view, still));
}

py::array_t<int32_t> align_frames(const Floats& frames, const Flags& still, const Floats& points,
                                  int entries, float drop, const std::string& isa) {
  const Vectors view = to_vectors(frames);
  const std::vector<int32_t> path = align(select_kernels(isa), view, flag_for_each(view, still),
                                          to_vectors(points), entries, drop);
  return py::array_t<int32_t>(py::ssize_t(path.size()), path.data());
}

}  // namespace

void bind_cycles(py::module_& module) {
  py::class_<Passage>(module, "Passage")
      .def_readonly("motion", &Passage::motion)
      .def_readonly("point", &Passage::point)
      .def_readonly("start", &Passage::start)
      .def_readonly("stop", &Passage::stop)
      .def_readonly("lapped", &Passage::lapped);
  py::class_<Follower>(module, "Follower")
      .def(py::init(&build_follower), py::arg("templates"), py::arg("endless"), py::arg("patience"),
           py::arg("isa") = "")
      .def("push", &push_frames)
      .def("settle", &Follower::settle)
      .def_property_readonly("isa", &Follower::isa)
      .def_property_readonly("leader", &Follower::leader)
      .def_property_readonly("has_unsettled", &Follower::has_unsettled);
  module.def("align", &align_frames, py::arg("frames"), py::arg("still"), py::arg("points"),
             py::arg("entries"), py::arg("drop") = 0.0f, py::arg("isa") = "");
}

}  // namespace csi::bindings
