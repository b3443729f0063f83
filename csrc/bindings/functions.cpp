// csi_edge._engine: single kernels on NumPy arrays. Python gives them their public form.
#include <pybind11/stl.h>

#include <array>
#include <numeric>

#include "bindings/arrays.h"
#include "dispatch/dispatch.h"
#include "engine/gate_network.h"
#include "engine/plane_pool.h"
#include "features/amplitude.h"
#include "features/noise.h"
#include "features/wavelet.h"

namespace csi::bindings {
namespace {

// With `phase_steps`, a window's planes are each receiver's amplitudes and then each one's steps.
// They go to the start of `room`, which is kWidestVector longer, as kernels write whole vectors.
void amplitude_features(const py::array& windows, std::optional<std::vector<int>> columns,
                        bool remove_gain, int scaling, bool phase_steps,
                        py::array_t<float, py::array::c_style> room) {
  const Batch batch = to_batch(windows, !phase_steps);
  const Packets& packets = batch.first.first_receiver;
  if (!columns) {
    columns.emplace(packets.columns);
    std::iota(columns->begin(), columns->end(), 0);
  }
  require(scaling >= 0 && scaling < int(Scaling::kGiven), "unknown scaling");
  const AmplitudeExtractor extractor(select_kernels(""), *columns, packets.columns, remove_gain,
                                     Scaling(scaling));
  const py::ssize_t plane = py::ssize_t{packets.rows} * extractor.kept();
  const int receivers = batch.first.receivers, planes = receivers * (1 + phase_steps);
  const py::ssize_t size = batch.count * planes * plane;
  require(room.size() >= size + kWidestVector, "there is no room for the features");
  float* out = room.mutable_data();
  {
    py::gil_scoped_release released;
    Aligned<char> scratch(phase_steps ? extractor.block_scratch_bytes()
                                      : extractor.scratch_bytes());
    for (ptrdiff_t index = 0; index < batch.count; ++index) {
      for (int at = 0; at < planes; ++at, out += plane) {
        const Packets samples = batch[index].receiver(at % receivers);
        const AmplitudeExtractor::Rows rows{out, extractor.kept()};
        if (at < receivers) {
          require(extractor.run(samples, rows, rows, 0, scratch.data()), kInvalidSamples);
        } else {
          extractor.phase_steps(samples, rows, scratch.data());
        }
      }
    }
  }
}

// Each receiver's balance with its partner, and then each one's turn.
Floats antenna_ratios(const py::array& windows, const std::vector<int>& columns,
                      const std::vector<int>& partners) {
  const Batch batch = to_batch(windows);
  const Packets& packets = batch.first.first_receiver;
  const int receivers = batch.first.receivers;
  require(int(partners.size()) == receivers, "each receiver needs a partner");
  for (const int partner : partners)
    require(partner >= 0 && partner < receivers, "no such partner");
  const AmplitudeExtractor extractor(select_kernels(""), columns, packets.columns, false,
                                     Scaling::kLog);
  const py::ssize_t plane = py::ssize_t{packets.rows} * extractor.kept();
  Floats ratios({py::ssize_t{batch.count}, py::ssize_t{2} * receivers, py::ssize_t{packets.rows},
                 py::ssize_t{extractor.kept()}});
  float* out = ratios.mutable_data();
  {
    py::gil_scoped_release released;
    Aligned<char> scratch(extractor.scratch_bytes());
    for (ptrdiff_t index = 0; index < batch.count; ++index, out += receivers * plane) {
      const Window window = batch[index];
      for (int at = 0; at < receivers; ++at, out += plane) {
        require(extractor.antenna_ratios(window.receiver(at), window.receiver(partners[at]), out,
                                         out + receivers * plane, scratch.data()),
                "antenna ratios need complex samples");
      }
    }
  }
  return ratios;
}

// (windows, receivers).
Floats noise_levels(const py::array& windows,
                    const py::array_t<int32_t, py::array::c_style | py::array::forcecast>& columns,
                    double quantile) {
  require(quantile >= 0 && quantile < 1, "no such quantile");
  const Batch batch = to_batch(windows);
  for (const int32_t *column = columns.data(), *end = column + columns.size(); column < end;
       ++column) {
    require(*column >= 0 && *column < batch.first.first_receiver.columns, "no such subcarrier");
  }
  Floats levels({py::ssize_t{batch.count}, py::ssize_t{batch.first.receivers}});
  float* out = levels.mutable_data();
  for (ptrdiff_t index = 0; index < batch.count; ++index) {
    for (int at = 0; at < batch.first.receivers; ++at) {
      *out++ = noise_level(batch[index].receiver(at), columns.data(), columns.size(), quantile);
    }
  }
  return levels;
}

// The checks are here and not in Python, where they would take as long as a small map's work.
Floats to_maps(const py::object& values, const char* name) {
  const py::array maps(values);
  const char kind = maps.dtype().kind();
  const py::ssize_t* end = maps.shape() + maps.ndim();
  if ((kind != 'f' && kind != 'i' && kind != 'u') || maps.ndim() < 3 ||
      std::count(end - 3, end, 0)) {
    const py::str text("{} must be real with three or more axes, not {} of shape {}");
    throw std::invalid_argument(text.format(name, maps.dtype(), maps.attr("shape")));
  }
  return maps;
}

// The sizes of the last three axes.
std::array<int, 3> map_shape(const Floats& maps) {
  const py::ssize_t* sizes = maps.shape() + maps.ndim() - 3;
  require(double(sizes[0]) * sizes[1] * sizes[2] <= INT32_MAX, "a map has over 2^31 values");
  return {int(sizes[0]), int(sizes[1]), int(sizes[2])};
}

// features: (..., channels, rows, columns).
Floats temporal_gate(const py::object& given, const Floats& reduce_weight,
                     const Floats& reduce_bias, const Floats& expand_weight,
                     const Floats& expand_bias) {
  using Sizes = std::vector<py::ssize_t>;
  const Floats features = to_maps(given, "features");
  const auto [channels, rows, columns] = map_shape(features);
  const int bottleneck = reduce_bias.size();
  require(
      shape_of(reduce_weight) == Sizes{bottleneck, rows} &&
          shape_of(expand_weight) == Sizes{rows, bottleneck} && expand_bias.size() == rows,
      "the gate's weights must be (B, T), (B,), (T, B) and (T,), for T = " + std::to_string(rows));
  const GateNetwork network{rows,
                            bottleneck,
                            reduce_weight.data(),
                            reduce_bias.data(),
                            expand_weight.data(),
                            expand_bias.data()};
  const Kernels& kernels = select_kernels("");
  Floats gated(shape_of(features));
  float* out = gated.mutable_data();
  const bool streamed = overflows_caches(2.0 * features.nbytes());
  {
    py::gil_scoped_release released;
    for (py::ssize_t at = 0; at < features.size(); at += channels * rows * columns) {
      network.gate_planes(kernels, features.data() + at, channels, columns, streamed, out + at);
    }
  }
  return gated;
}

// tokens: (..., rows, columns, channels) or (..., channels, rows, columns).
Floats average_pool(const py::object& given, int radius, bool channels_last) {
  const Floats tokens = to_maps(given, "tokens");
  require(radius >= 0, "the radius is negative");
  const auto [outer, middle, inner] = map_shape(tokens);
  const Kernels& kernels = select_kernels("");
  Floats pooled(shape_of(tokens));
  const float* input = tokens.data();
  float* out = pooled.mutable_data();
  if (const py::ssize_t size = tokens.size()) {
    py::gil_scoped_release released;
    if (channels_last) {
      for (py::ssize_t at = 0; at < size; at += outer * middle * inner) {
        kernels.average_pool({input + at, outer, middle, inner, radius, out + at});
      }
    } else {
      pool_planes(kernels, {input, middle, inner, 1, radius, out}, size / (middle * inner));
    }
  }
  return pooled;
}

// matrices: (count, rows, columns).
Floats wavelet_denoise(const Floats& matrices, std::vector<float> low_pass, int levels, int rule) {
  require(matrices.ndim() == 3 && rule >= 0 && rule <= int(ThresholdRule::kNone), "bad arguments");
  const int rows = matrices.shape(1), columns = matrices.shape(2);
  require(rows > 0 && columns > 0, "the matrix is empty");
  Floats denoised(shape_of(matrices));
  float* out = denoised.mutable_data();
  {
    py::gil_scoped_release released;
    const WaveletDenoiser denoiser(select_kernels(""), std::move(low_pass), levels,
                                   ThresholdRule(rule), rows, columns);
    const std::unique_ptr<char[]> room(new char[size_t(denoiser.room_bytes())]);
    for (py::ssize_t at = 0; at < matrices.size(); at += py::ssize_t{rows} * columns) {
      denoiser.run(matrices.data() + at, out + at, room.get());
    }
  }
  return denoised;
}

}  // namespace

void bind_functions(py::module_& module) {
  module.attr("WIDEST_VECTOR") = kWidestVector;
  module.attr("TRANSPOSED_ROWS") = kTransposedRows;
  module.def("amplitude_features", &amplitude_features);
  module.def("antenna_ratios", &antenna_ratios);
  module.def("noise_levels", &noise_levels);
  module.def("temporal_gate", &temporal_gate);
  module.def("average_pool", &average_pool);
  module.def("wavelet_denoise", &wavelet_denoise);
}

}  // namespace csi::bindings
