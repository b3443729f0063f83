// csi_edge._engine: following taught programs.
#include <pybind11/stl.h>

#include "bindings/arrays.h"
#include "cycles/follower.h"
#include "dispatch/dispatch.h"

namespace csi::bindings {
namespace {

using Flags = py::array_t<bool, py::array::c_style | py::array::forcecast>;
using Kinds = py::array_t<uint8_t, py::array::c_style | py::array::forcecast>;

Vectors to_vectors(const Floats& array) {
  require(array.ndim() == 2 && array.shape(0) < 1 << 30 && array.shape(1) < 1 << 16,
          "frames and points are (count, dimensions)");
  return {array.data(), int(array.shape(0)), int(array.shape(1))};
}

int receivers_of(const Vectors& frames, const Flags& heard) {
  require(heard.ndim() == 2 && heard.shape(0) == frames.count && heard.shape(1) > 0 &&
              frames.dimensions > 0 && frames.dimensions % heard.shape(1) == 0,
          "each frame needs a flag for each receiver");
  return int(heard.shape(1));
}

// The points, and the gains.
py::tuple to_arrays(const std::vector<Step>& steps) {
  py::array_t<int32_t> points(py::ssize_t(steps.size()));
  py::array_t<float> gains(py::ssize_t(steps.size()));
  for (size_t t = 0; t < steps.size(); ++t) {
    points.mutable_data()[t] = steps[t].point, gains.mutable_data()[t] = steps[t].gain;
  }
  return py::make_tuple(points, gains);
}

Follower build_follower(const Floats& points, const Floats& floors, const Kinds& kinds,
                        const std::vector<int>& lengths, float forgetting, float weight,
                        float quiet, const std::string& entry, const std::string& isa) {
  const Vectors view = to_vectors(points);
  require(floors.size() == view.count && kinds.size() == view.count,
          "each point needs its floor and its kind");
  require(entry == "once" || entry == "at_start" || entry == "anywhere", "no such entry");
  const Entry chosen = entry == "once"       ? Entry::kOnce
                       : entry == "at_start" ? Entry::kAtStart
                                             : Entry::kAnywhere;
  return Follower(select_kernels(isa), view, floors.data(), kinds.data(), lengths,
                  {forgetting, weight, quiet, chosen});
}

py::tuple push_frames(Follower& follower, const Floats& frames, const Flags& heard) {
  const Vectors view = to_vectors(frames);
  return to_arrays(follower.push(view, heard.data(), receivers_of(view, heard)));
}

Floats high_passed(const Floats& values, const Flags& heard, float forgetting) {
  const Vectors view = to_vectors(values);
  Floats out({view.count, view.dimensions});
  high_pass(view, heard.data(), receivers_of(view, heard), forgetting, out.mutable_data());
  return out;
}

}  // namespace

void bind_cycles(py::module_& module) {
  module.attr("POINTS_PER_FRAME") = kPointsPerFrame;
  py::class_<Follower>(module, "Follower")
      .def(py::init(&build_follower), py::arg("points"), py::arg("floors"), py::arg("kinds"),
           py::arg("lengths"), py::arg("forgetting"), py::arg("weight"), py::arg("quiet"),
           py::arg("entry"), py::arg("isa") = "")
      .def("push", &push_frames)
      .def("undecided", [](const Follower& follower) { return to_arrays(follower.undecided()); })
      .def_property_readonly("isa", &Follower::isa)
      .def_property_readonly("leader", &Follower::leader);
  module.def("high_pass", &high_passed);
}

}  // namespace csi::bindings
