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
// With `only_amplitudes`, half precision and arrays with contiguous columns are accepted too.
inline Batch to_batch(const py::array& array, bool only_amplitudes = false) {
  const bool half = only_amplitudes && array.dtype().char_() == 'e';
  const SampleType type = half ? SampleType::kFloat16 : sample_type(array);
  const bool pairs = type == SampleType::kInt16Pairs;
  require(array.ndim() == 4 + pairs, "windows have the wrong number of axes");
  require(!pairs || (array.shape(4) == 2 && array.strides(4) == 2), "int16 samples come in pairs");
  const py::ssize_t sample_bytes = array.itemsize() * (1 + pairs);
  const bool by_rows = array.shape(3) == 1 || array.strides(3) == sample_bytes || !array.size();
  const bool by_columns = only_amplitudes && array.strides(2) == sample_bytes && array.strides(3) &&
                          array.shape(2) >= kTransposedRows;
  require(by_rows || by_columns, "a packet's samples must be contiguous");
  for (int axis = 1; axis < 4; ++axis) {
    require(array.shape(axis) > 0 && array.shape(axis) < 1 << 30, "a window is empty or too long");
  }
  const Packets packets{static_cast<const char*>(array.data()),
                        type,
                        int(array.shape(2)),
                        int(array.shape(3)),
                        array.strides(2),
                        by_rows ? 0 : array.strides(3)};
  return {{packets, int(array.shape(1)), array.strides(1)}, array.shape(0), array.strides(0)};
}

inline std::vector<py::ssize_t> shape_of(const py::array& array) {
  return {array.shape(), array.shape() + array.ndim()};
}

void bind_answers(py::module_& module);
void bind_cycles(py::module_& module);
void bind_engine(py::module_& module);
void bind_functions(py::module_& module);

}  // namespace csi::bindings
