// Raw samples to (receivers, bands, packets): the mean log amplitude of neighbouring subcarriers,
// with the gain removed. It is not centred, since MotionNet ignores each subcarrier's offset.
// With `phase_steps`, as many planes again hold the means of those.
#include "engine/input.h"

namespace csi {
namespace {

class BandFeatures : public Stage {
 public:
  BandFeatures(const StageSpec& spec, Pipeline& pipeline)
      : Stage(pipeline),
        extractor_(open_input(spec, pipeline)),
        first_(spec.integer("first", 0)),
        width_(spec.integer("width")),
        receivers_(pipeline.window.planes),
        phase_steps_(spec.integer("phase_steps", 0, 1)),
        scratch_(pipeline.arena.reserve_each(pipeline.threads, extractor_.scratch_bytes())) {
    const Shape shape{receivers_ * (1 + phase_steps_), spec.integer("count"), pipeline.window.rows,
                      1};
    require(first_ + double(width_) * shape.rows <= extractor_.kept(), "the bands do not fit");
    pipeline.current = output_ =
        Tensor::reserve_features(pipeline.arena, shape, Element::kFloat, kBlock);
  }

  void run(Call& call) const override {
    const int blocks = divide_up(output_.columns, kBlock);
    call.team.share(receivers_ * blocks, [&](int part, int first, int stop) {
      for (int plane = first / blocks; plane * blocks < stop; ++plane) {
        const int start = std::max(first - plane * blocks, 0) * kBlock;
        Packets packets = call.window.receiver(plane);
        packets.data += start * packets.row_bytes;
        packets.rows = std::min((stop - plane * blocks) * kBlock, packets.rows) - start;
        float* out = output_.at<float>(call.arena, 0, plane) + start;
        float* steps = phase_steps_ ? out + ptrdiff_t{receivers_} * output_.plane_pitch : nullptr;
        if (!extractor_.band_means(
                packets, {{}, first_, width_, output_.rows, out, steps, output_.row_pitch},
                call.at<char>(scratch_[part]))) {
          call.invalid_samples = true;
        }
      }
    });
  }

 private:
  static constexpr int kBlock = kWidestVector / sizeof(float);  // packets that are written together

  const AmplitudeExtractor extractor_;
  const int first_, width_, receivers_, phase_steps_;
  const std::vector<size_t> scratch_;
};

}  // namespace

std::unique_ptr<Stage> make_band_features(const StageSpec& spec, Pipeline& pipeline) {
  return std::make_unique<BandFeatures>(spec, pipeline);
}

}  // namespace csi
