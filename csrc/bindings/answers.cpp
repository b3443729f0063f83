// csi_edge._engine: from logits to probabilities, and from those to segments.
#include <pybind11/stl.h>

#include "answers/confidence.h"
#include "answers/segment_search.h"
#include "bindings/arrays.h"
#include "dispatch/dispatch.h"

namespace csi::bindings {
namespace {

// A NoveltyCheck's arrays and numbers, in its order. A tuple can be pickled with the model.
template <class T>
using Row = py::array_t<T, py::array::c_style>;
using LocalParts = std::tuple<Floats, Floats, Floats, int, double, int>;
using CheckParts = std::tuple<Floats, Floats, Row<int32_t>, Row<double>, double, double, double,
                              std::optional<LocalParts>>;

bool has_shape(const py::array& array, py::ssize_t rows, py::ssize_t columns) {
  return array.ndim() == 2 && array.shape(0) == rows && array.shape(1) == columns;
}

LocalScale open_local(const LocalParts& parts, int width, int examples, py::ssize_t outputs) {
  const auto& [scales, offsets, radii, embedding_width, motion_share, familiarity_at] = parts;
  require(scales.size() == width && offsets.size() == 2 * py::ssize_t{examples} &&
              radii.size() == offsets.size() && 0 < embedding_width && embedding_width < width,
          "the novelty check's scales and radii do not fit its examples");
  require(familiarity_at < outputs, "the network's embedding does not fit its description");
  return {scales.data(),   offsets.data(), radii.data(),
          embedding_width, motion_share,   familiarity_at};
}

// The check reads the leading columns of `embeddings`, which may have more.
NoveltyCheck open_check(const CheckParts& parts, const Floats& logits, const Floats& embeddings) {
  const auto& [centre, examples, edges, noise_limits, distance_unit, margin_unit, limit, local] =
      parts;
  const int width = centre.size(), classes = edges.size() - 1;
  require(classes > 0 && edges.at(0) == 0 &&
              examples.size() == py::ssize_t{edges.at(classes)} * width &&
              std::is_sorted(edges.data(), edges.data() + classes + 1),
          "the novelty check's examples do not fit their counts");
  require(has_shape(logits, logits.shape(0), classes) && embeddings.ndim() == 2 &&
              embeddings.shape(0) == logits.shape(0) && embeddings.shape(1) >= width,
          "the network's embedding does not fit its description");
  std::optional<LocalScale> scale;
  if (local) scale = open_local(*local, width, edges.at(classes), embeddings.shape(1));
  return {width,
          classes,
          int(noise_limits.size()),
          centre.data(),
          examples.data(),
          edges.data(),
          noise_limits.data(),
          distance_unit,
          margin_unit,
          limit,
          scale};
}

Floats novelty(const CheckParts& parts, const Floats& logits, const Floats& embeddings) {
  const NoveltyCheck check = open_check(parts, logits, embeddings);
  const Kernels& kernels = select_kernels("");
  Floats found(logits.shape(0));
  for (py::ssize_t n = 0; n < found.size(); ++n) {
    found.mutable_at(n) = check.novelty(kernels, logits.data(n), embeddings.data(n));
  }
  return found;
}

// `trust(n)` is that of the nth row along the last axis.
template <class Trust>
Floats softmaxes(const Floats& logits, double temperature, Trust trust) {
  require(logits.ndim() > 0, "logits have an axis of classes");
  const int classes = logits.shape(logits.ndim() - 1);
  Floats out(shape_of(logits));
  for (py::ssize_t n = 0; n * classes < logits.size(); ++n) {
    softmax(logits.data() + n * classes, classes, temperature, trust(n),
            out.mutable_data() + n * classes);
  }
  return out;
}

Floats probabilities(const Floats& logits, double temperature) {
  return softmaxes(logits, temperature, [](py::ssize_t) { return 1.0; });
}

Floats checked_probabilities(const Floats& logits, double temperature, const CheckParts& parts,
                             const Floats& embeddings, const Floats& noise_levels) {
  const NoveltyCheck check = open_check(parts, logits, embeddings);
  require(has_shape(noise_levels, logits.shape(0), check.receivers),
          "each receiver needs its noise level");
  const Kernels& kernels = select_kernels("");
  return softmaxes(logits, temperature, [&](py::ssize_t n) {
    return check.trust(kernels, logits.data(n), embeddings.data(n), noise_levels.data(n));
  });
}

SegmentSearch build_search(const Row<double>& changes, std::vector<double> usual,
                           std::vector<double> deviations, int64_t window, double evidence,
                           double delay) {
  std::vector<double> flat(changes.data(), changes.data() + changes.size());
  return SegmentSearch({flat, usual, deviations, window, evidence, delay});
}

std::vector<Segment> push_answer(SegmentSearch& search, int64_t stop, int state, double confidence,
                                 const std::optional<Floats>& shares) {
  require(!shares || shares->size() == search.classes(), "each class needs its probability");
  return search.push(stop, state, confidence, shares ? shares->data() : nullptr);
}

}  // namespace

void bind_answers(py::module_& module) {
  module.def("novelty", &novelty);
  module.def("probabilities", &probabilities);
  module.def("checked_probabilities", &checked_probabilities);
  py::class_<Segment>(module, "Segment")
      .def_readonly("state", &Segment::state)
      .def_readonly("start", &Segment::start)
      .def_readonly("stop", &Segment::stop)
      .def_readonly("confidence", &Segment::confidence);
  py::class_<SegmentSearch>(module, "SegmentSearch")
      .def(py::init(&build_search))
      .def("push", &push_answer)
      .def("finish", &SegmentSearch::finish)
      .def_property_readonly("likely", &SegmentSearch::likely);
  module.attr("SURPRISE") = SegmentSearch::kSurprise;
}

}  // namespace csi::bindings
