// A stage checks its spec, packs its weights and reserves its memory when it is built. Running it
// then needs no check and no allocation, and changes nothing but the arena.
#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <string_view>
#include <tuple>

#include "engine/stage_spec.h"
#include "engine/team.h"
#include "engine/tensor.h"

namespace csi {

// The caller's samples: (receivers, packets, subcarriers).
struct Window {
  Packets first_receiver;
  int receivers;
  ptrdiff_t receiver_bytes;

  Packets receiver(int index) const {
    Packets packets = first_receiver;
    packets.data += index * receiver_bytes;
    return packets;
  }
};

struct Call {
  const Window& window;
  char* arena;
  Team& team;
  std::atomic<bool> invalid_samples{false};

  template <class T>
  T* at(size_t offset) const {
    return reinterpret_cast<T*>(arena + offset);
  }
};

// A flat block of memory, through which general stages hand on their values.
struct Buffer {
  Element element;
  size_t origin;  // in bytes
  int size;
  bool writable;
  float unit;  // of int16
};

// What the stages built so far hand to the next one.
struct Pipeline {
  const Kernels& kernels;
  int threads;
  ArenaPlan arena{};
  Shape window{};
  Tensor current{};
  std::optional<Tensor> gate{};         // a weight per row of `current`, still to be applied
  Tensor bands{}, profile{}, frames{};  // earlier outputs that site_vote reads
  Tensor embedding{};                   // what the last linear layers are given, one float a row
  std::vector<int> measure_widths{};    // the parts into which site_vote has made the embedding
  std::vector<Buffer> buffers{};
  ArenaPlan tables{};  // only counts: tables of offsets are larger than their form in the file
  // Packed weights, so that stages of one layer share a copy. The key is the outputs, the inputs
  // and the stored bytes, which are only valid while the engine is being built.
  std::map<std::tuple<size_t, size_t, std::string_view>, std::shared_ptr<const void>>
      packed_weights{};

  const Buffer& buffer(const StageSpec& spec, const std::string& name) const {
    return buffers[spec.integer(name, 0, int(buffers.size()) - 1)];
  }

  const Tensor& features() const {
    require(current.is_features() && current.element != Element::kInt8 && !gate,
            "its input must be features");
    return current;
  }

  const Tensor& layer_input() const {
    require(current.element != Element::kInt16, "its input must be float or int8");
    return current;
  }

  const Tensor& tokens() const {
    require(current.pixel_pitch > 1 && current.element == Element::kFloat && !gate,
            "its input must be float tokens");
    return current;
  }
};

struct Values {
  std::array<int, 3> shape;
  std::vector<float> values;
};

class Stage {
 public:
  virtual ~Stage() = default;
  virtual void run(Call& call) const = 0;
  // Once for each new arena, which is all zeros.
  virtual void prepare(char* /*arena*/) const {}
  // Its output, just after it has run.
  virtual Values values(char* arena) const {
    return {{output_.planes * output_.channels, output_.rows, output_.columns},
            output_.values(arena)};
  }

 protected:
  explicit Stage(const Pipeline& pipeline) : kernels_(pipeline.kernels) {}

  const Kernels& kernels_;
  Tensor output_{};
};

using StageFactory = std::unique_ptr<Stage>(const StageSpec&, Pipeline&);

StageFactory make_features, make_stem, make_quantize_rows, make_temporal_gate, make_patch_embedding,
    make_pool_mixer, make_channel_mlp, make_band_features, make_motion_frames, make_site_vote,
    make_adaptation, make_buffers, make_elementwise, make_product, make_window, make_norm,
    make_attention, make_recurrent, make_outputs;

}  // namespace csi
