#include "engine/engine.h"

#include <algorithm>
#include <cmath>
#include <deque>

#include "features/amplitude.h"

namespace csi {
namespace {

StageFactory* find_factory(const std::string& type) {
  static const std::map<std::string, StageFactory*> kFactories = {
      {"features", make_features},
      {"stem", make_stem},
      {"quantize_rows", make_quantize_rows},
      {"temporal_gate", make_temporal_gate},
      {"patch_embedding", make_patch_embedding},
      {"pool_mixer", make_pool_mixer},
      {"channel_mlp", make_channel_mlp},
      {"band_features", make_band_features},
      {"motion_frames", make_motion_frames},
      {"site_vote", make_site_vote},
      {"adaptation", make_adaptation},
      {"buffers", make_buffers},
      {"elementwise", make_elementwise},
      {"product", make_product},
      {"window", make_window},
      {"norm", make_norm},
      {"attention", make_attention},
      {"recurrent", make_recurrent},
      {"outputs", make_outputs},
  };
  const auto entry = kFactories.find(type);
  require(entry != kFactories.end(), "this csi-edge has no such stage");
  return entry->second;
}

int checked_threads(int threads) {
  require(threads >= 1 && threads <= Engine::kMostThreads, "threads must be from 1 to 256");
  return threads;
}

}  // namespace

class Engine::Lease {
 public:
  explicit Lease(Engine& engine) : engine_(engine) {
    std::lock_guard lock(engine.arenas_mutex_);
    if (engine.idle_arenas_.empty()) {
      char* fresh = engine.idle_arenas_.emplace_back(engine.arena_bytes()).data();
      for (const auto& stage : engine.stages_) stage->prepare(fresh);
    }
    arena_ = std::move(engine.idle_arenas_.back());
    engine.idle_arenas_.pop_back();
  }

  ~Lease() {
    if (failure_) return;  // NaN may be left where kernels multiply by zero
    std::lock_guard lock(engine_.arenas_mutex_);
    engine_.idle_arenas_.push_back(std::move(arena_));
  }

  char* arena() { return arena_.data(); }

  void record(const char* failure) { failure_ = failure_ ? failure_ : failure; }

  void throw_any_failure() const { require(!failure_, failure_); }

 private:
  Engine& engine_;
  Aligned<char> arena_;
  const char* failure_ = nullptr;
};

Engine::Engine(const std::vector<StageSpec>& specs, const Kernels& kernels, int threads)
    : pipeline_{kernels, checked_threads(threads)}, team_(threads) {
  for (const StageSpec& spec : specs) {
    try {
      const bool reads_window = spec.type == "features" || spec.type == "band_features";
      require(reads_window == stages_.empty(), "features come first, and only once");
      stages_.push_back(find_factory(spec.type)(spec, pipeline_));
    } catch (const std::invalid_argument& error) {
      throw std::invalid_argument("stage " + std::to_string(stages_.size()) + " (" + spec.type +
                                  "): " + error.what());
    }
  }
  pipeline_.packed_weights.clear();
  require(!stages_.empty(), "there are no stages");
}

void Engine::check(const Window& window) const {
  const Shape& wanted = pipeline_.window;
  const Packets& packets = window.first_receiver;
  require(window.receivers == wanted.planes && packets.rows == wanted.rows &&
              packets.columns == wanted.columns,
          "the window's shape is not the model's");
}

const char* Engine::run_stages(const Window& window, char* arena, Team& team, float* logits,
                               const Observer& observer) const {
  Call call{window, arena, team};
  for (const auto& stage : stages_) {
    stage->run(call);
    if (call.invalid_samples) return kInvalidSamples;
    if (observer) observer(*stage, arena);
  }
  std::copy_n(pipeline_.current.at<float>(arena), classes(), logits);
  const bool finite =
      std::all_of(logits, logits + classes(), [](float x) { return std::isfinite(x); });
  return finite ? nullptr : "the model's arithmetic overflowed on this window";
}

void Engine::run(const Batch& batch, float* logits, float* embeddings) {
  check(batch.first);
  const std::unique_lock team_lock(team_mutex_, std::try_to_lock);
  Team& team = team_lock ? team_ : alone_;
  const auto run_one = [&](Lease& lease, Team& helpers, ptrdiff_t index) {
    lease.record(run_stages(batch[index], lease.arena(), helpers, logits + index * classes()));
    if (!embeddings) return;
    std::copy_n(pipeline_.embedding.at<float>(lease.arena()), embedding_size(),
                embeddings + index * embedding_size());
  };
  if (team.size() == 1 || batch.count < team.size()) {
    Lease lease(*this);
    for (ptrdiff_t index = 0; index < batch.count; ++index) run_one(lease, team, index);
    return lease.throw_any_failure();
  }
  // Threads share a batch by whole windows, which needs less waiting than sharing each window.
  std::deque<Lease> leases;
  for (int part = 0; part < team.size(); ++part) leases.emplace_back(*this);
  std::atomic<ptrdiff_t> next{0};
  team.each_part([&](int part) {
    for (ptrdiff_t index; (index = next++) < batch.count;) run_one(leases[part], alone_, index);
  });
  for (const Lease& lease : leases) lease.throw_any_failure();
}

void Engine::observe(const Window& window, const Observer& observer) {
  check(window);
  const std::unique_lock team_lock(team_mutex_, std::try_to_lock);
  Lease lease(*this);
  std::vector<float> logits(classes());
  lease.record(
      run_stages(window, lease.arena(), team_lock ? team_ : alone_, logits.data(), observer));
  lease.throw_any_failure();
}

}  // namespace csi
