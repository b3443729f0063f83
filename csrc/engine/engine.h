// The one executor: builds a list of stages and runs windows through them.
#pragma once

#include <functional>
#include <mutex>

#include "engine/stage.h"

namespace csi {

// Windows of one shape, `window_bytes` apart.
struct Batch {
  Window first;
  ptrdiff_t count, window_bytes;

  Window operator[](ptrdiff_t index) const {
    Window window = first;
    window.first_receiver.data += index * window_bytes;
    return window;
  }
};

// Any number of threads may call one Engine at once; each call borrows an arena.
class Engine {
 public:
  static constexpr int kMostThreads = 256;
  // Called after each stage with the arena that holds its output.
  using Observer = std::function<void(const Stage&, char*)>;

  Engine(const std::vector<StageSpec>& specs, const Kernels& kernels, int threads);

  const Kernels& kernels() const { return pipeline_.kernels; }
  // 0 unless the last stage gives logits. Such a list of stages can still be observed.
  int classes() const { return pipeline_.current.row_pitch == 1 ? pipeline_.current.rows : 0; }
  std::array<int, 3> output_shape() const {
    return {pipeline_.current.channels, pipeline_.current.rows, pipeline_.current.columns};
  }
  int embedding_size() const { return pipeline_.embedding.rows; }
  size_t arena_bytes() const { return pipeline_.arena.size(); }

  // `logits` is (batch.count, classes), and `embeddings` (batch.count, embedding_size) or null.
  void run(const Batch& batch, float* logits, float* embeddings = nullptr);
  void observe(const Window& window, const Observer& observer);

 private:
  class Lease;

  void check(const Window& window) const;
  // Null, or what is wrong with the window.
  const char* run_stages(const Window& window, char* arena, Team& team, float* logits,
                         const Observer& observer = nullptr) const;

  Pipeline pipeline_;
  std::vector<std::unique_ptr<Stage>> stages_;
  Team team_, alone_{1};
  std::mutex team_mutex_, arenas_mutex_;
  std::vector<Aligned<char>> idle_arenas_;
};

}  // namespace csi
