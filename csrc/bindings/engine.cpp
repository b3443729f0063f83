// csi_edge._engine: the Engine class, and the module itself.
#include <pybind11/stl.h>

#include <chrono>

#include "bindings/arrays.h"
#include "dispatch/dispatch.h"

namespace csi::bindings {
namespace {

using PythonStage =
    std::tuple<std::string, std::map<std::string, double>, std::map<std::string, py::array>>;

Array to_array(const py::array& array) {
  const bool is_int8 = py::isinstance<py::array_t<int8_t, py::array::c_style>>(array);
  const bool is_int32 = py::isinstance<py::array_t<int32_t, py::array::c_style>>(array);
  require(is_int8 || is_int32 || py::isinstance<Floats>(array),
          "arrays must be int8, int32 or float32");
  const Array::Type type = is_int8 ? Array::kInt8 : is_int32 ? Array::kInt32 : Array::kFloat;
  return {array.data(), type, {array.shape(), array.shape() + array.ndim()}};
}

std::unique_ptr<Engine> build(const std::vector<PythonStage>& stages, int threads,
                              const std::string& isa) {
  std::vector<StageSpec> specs;
  for (const auto& [type, numbers, arrays] : stages) {
    StageSpec& spec = specs.emplace_back(StageSpec{type, numbers, {}});
    for (const auto& [name, array] : arrays) spec.arrays[name] = to_array(array);
  }
  return std::make_unique<Engine>(specs, select_kernels(isa), threads);
}

Window only_window(const py::array& windows) {
  const Batch batch = to_batch(windows);
  require(batch.count == 1, "give exactly one window");
  return batch.first;
}

Floats logits(Engine& engine, const py::array& windows) {
  const Batch batch = to_batch(windows);
  Floats out({py::ssize_t{batch.count}, py::ssize_t{engine.classes()}});
  float* data = out.mutable_data();
  {
    py::gil_scoped_release released;
    engine.run(batch, data);
  }
  return out;
}

std::pair<Floats, Floats> logits_and_embeddings(Engine& engine, const py::array& windows) {
  const Batch batch = to_batch(windows);
  Floats logits({py::ssize_t{batch.count}, py::ssize_t{engine.classes()}});
  Floats embeddings({py::ssize_t{batch.count}, py::ssize_t{engine.embedding_size()}});
  float *logits_data = logits.mutable_data(), *embeddings_data = embeddings.mutable_data();
  {
    py::gil_scoped_release released;
    engine.run(batch, logits_data, embeddings_data);
  }
  return {logits, embeddings};
}

std::vector<double> stage_seconds(Engine& engine, const py::array& windows) {
  using Clock = std::chrono::steady_clock;
  std::vector<double> seconds;
  const Window window = only_window(windows);
  Clock::time_point start = Clock::now();
  engine.observe(window, [&](const Stage&, char*) {
    seconds.push_back(std::chrono::duration<double>(Clock::now() - start).count());
    start = Clock::now();
  });
  return seconds;
}

std::vector<Floats> stage_outputs(Engine& engine, const py::array& windows,
                                  const std::vector<bool>& wanted) {
  std::vector<Floats> outputs;
  size_t index = 0;
  engine.observe(only_window(windows), [&](const Stage& stage, char* arena) {
    if (index >= wanted.size() || !wanted[index++]) return;
    const Values found = stage.values(arena);
    outputs.emplace_back(found.shape, found.values.data());
  });
  return outputs;
}

void raise_input_error(std::exception_ptr thrown) {
  try {
    if (thrown) std::rethrow_exception(thrown);
  } catch (const std::invalid_argument& error) {
    py::set_error(py::module_::import("csi_edge.errors").attr("InputError"), error.what());
  }
}

}  // namespace

void bind_engine(py::module_& module) {
  py::class_<Engine>(module, "Engine")
      .def(py::init(&build), py::arg("stages"), py::arg("threads"), py::arg("isa"))
      .def_property_readonly("isa", [](const Engine& engine) { return engine.kernels().isa; })
      .def_property_readonly("classes", &Engine::classes)
      .def_property_readonly("output_shape", &Engine::output_shape)
      .def("logits", &logits)
      .def("logits_and_embeddings", &logits_and_embeddings)
      .def("stage_seconds", &stage_seconds)
      .def("stage_outputs", &stage_outputs);
  module.def("available_isas", [] {
    std::vector<std::string> names;
    for (const Kernels* kernels : available_kernels()) names.push_back(kernels->isa);
    return names;
  });
  module.attr("TOP_ACTIVATION") = kTopActivation;
  module.attr("WEIGHT_SUM_BOUND") = kWeightSumBound;
  module.attr("GROUP") = kGroup;
  module.attr("MOST_TARGETS") = Output::kMostTargets;
  module.attr("PANEL") = kPanel;
  module.attr("PHASE_STEP_LAG") = kPhaseStepLag;
}

}  // namespace csi::bindings

PYBIND11_MODULE(_engine, module) {
  pybind11::register_local_exception_translator(csi::bindings::raise_input_error);
  csi::bindings::bind_engine(module);
  csi::bindings::bind_functions(module);
  csi::bindings::bind_answers(module);
  csi::bindings::bind_cycles(module);
}
