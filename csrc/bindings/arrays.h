// NumPy arrays as the core's views, without copying.
#pragma once

#include <pybind11/numpy.h>

#include "engine/engine.h"

namespace csi::bindings {

namespace py = pybind11;
using Floats = py::array_t<float, py::array::c_style | py::array::forcecast>;

inline SampleType sample_type(const py::array& array) {
  if (py::isinstance<py::array_t<std::complex<float>>>(array)) return SampleType::kComplex64;
  if (py::isinstance<py::array_t<int16_t>>(array)) return SampleType::kInt16Pairs;
  if (py::isinstance<py::array_t<float>>(array)) return SampleType::kFloat32;
  if (py::isinstance<py::array_t<double>>(array)) return SampleType::kFloat64;
  require(py::isinstance<py::array_t<std::complex<double>>>(array), "unsupported sample type");
  return SampleType::kComplex128;
}

// (windows, receivers, packets, subcarriers), and a last axis of 2 for int16. Rows are contiguous.
inline Batch to_batch(const py::array& array) {
  const SampleType type = sample_type(array);
  const bool pairs = type == SampleType::kInt16Pairs;
  require(array.ndim() == 4 + pairs, "windows have the wrong number of axes");
  require(!pairs || (array.shape(4) == 2 && array.strides(4) == 2), "int16 samples come in pairs");
  require(
      array.shape(3) == 1 || array.strides(3) == array.itemsize() * (1 + pairs) || !array.size(),
      "a packet's samples must be contiguous");
  for (int axis = 1; axis < 4; ++axis) {
    require(array.shape(axis) > 0 && array.shape(axis) < 1 << 30, "a window is empty or too long");
  }
  const Packets packets{static_cast<const char*>(array.data()), type, int(array.shape(2)),
                        int(array.shape(3)), array.strides(2)};
  return {{packets, int(array.shape(1)), array.strides(1)}, array.shape(0), array.strides(0)};
}

inline std::vector<py::ssize_t> shape_of(const py::array& array) {
  return {array.shape(), array.shape() + array.ndim()};
}

void bind_cycles(py::module_& module);
void bind_engine(py::module_& module);
void bind_functions(py::module_& module);

}  // namespace csi::bindings
