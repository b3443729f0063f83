// The token mixer (MSPoolNet equation 11), which at inference is average pooling.
#include "engine/stage.h"

namespace csi {
namespace {

class PoolMixer : public Stage {
 public:
  PoolMixer(const StageSpec& spec, Pipeline& pipeline)
      : Stage(pipeline), input_(pipeline.tokens()), radius_(spec.integer("radius", 0)) {
    pipeline.current = output_ = Tensor::reserve_channels(pipeline.arena, input_, Element::kFloat);
  }

  void run(Call& call) const override {
    kernels_.average_pool({input_.at<float>(call.arena), input_.rows, input_.columns,
                           input_.pixel_pitch, radius_, output_.at<float>(call.arena)});
  }

 private:
  const Tensor input_;
  const int radius_;
};

}  // namespace

std::unique_ptr<Stage> make_pool_mixer(const StageSpec& spec, Pipeline& pipeline) {
  return std::make_unique<PoolMixer>(spec, pipeline);
}

}  // namespace csi
