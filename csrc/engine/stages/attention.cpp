// A general stage for softmax(factor * queries x keys + mask) x values, in each of `heads` heads.
// Its pixels are the queries, head after head. A query and a key have `depth` channels.
//
// With int8 queries both products are int8: each key and each channel of the values is rounded to
// 7 bits on a scale of its own, and so is each query's softmax. The scores only ever exist for a
// few queries at a time.
#include <algorithm>

#include "engine/general_stage.h"
#include "engine/stored_matrix.h"

namespace csi {
namespace {

constexpr int kQueriesAtOnce = kWholeTiles;
constexpr float kScoreOfPadding = -1e30f;

// One thread's keys or values, as the weights of a product.
class PackedActivations {
 public:
  PackedActivations(ArenaPlan& arena, int inputs, int outputs)
      : quads_(contiguous_quads(inputs)),
        panels_(divide_up(outputs, kPanel)),
        weights_(arena.reserve(4.0 * quads_.size() * panels_ * kPanel * sizeof(float))),
        scratch_(arena.reserve(4.0 * quads_.size() * kPanel * sizeof(float))),
        first_sums_(arena.reserve(panels_ * kPanel * sizeof(int32_t))),
        scales_(arena.reserve(panels_ * kPanel * sizeof(float))) {}

  // `args` needs all but the addresses that it writes to.
  Matrix pack(const Kernels& kernels, const Call& call, PackArgs args, const float* bias) const {
    args.weights = call.at<char>(weights_), args.first_sums = call.at<int32_t>(first_sums_);
    args.scales = call.at<float>(scales_), args.scratch = call.at<float>(scratch_);
    kernels.pack_activations(args);
    const void* first_sums = args.is_int8 ? static_cast<const void*>(args.first_sums) : bias;
    return {args.is_int8, false,       quads_.data(), int(quads_.size() / 4), panels_, args.weights,
            first_sums,   args.scales, bias};
  }

 private:
  const std::vector<int32_t> quads_;
  const int panels_;
  const size_t weights_, scratch_, first_sums_, scales_;
};

class Attention : public GeneralStage {
 public:
  Attention(const StageSpec& spec, Pipeline& pipeline)
      : GeneralStage(spec, pipeline),
        queries_(spec, "queries", pipeline),
        keys_(spec, "keys", pipeline),
        values_(spec, "values", pipeline),
        mask_(optional_access(spec, "mask", pipeline)),
        heads_(spec.integer("heads")),
        depth_(spec.integer("depth", 1, 1 << 16)),
        key_count_(keys_.pixels() / heads_),
        query_count_(pixels_ / heads_),
        pitch_(round_up(key_count_, kPanel)),
        factor_(spec.number("factor")),
        is_int8_(queries_.element() == Element::kInt8) {
    require(key_count_ <= 1 << 16, "it has too many keys");
    queries_.checked(heads_ * query_count_, depth_).checked(pixels_, depth_);
    require(queries_.is_contiguous(is_int8_ ? Element::kInt8 : Element::kFloat) &&
                keys_.checked(heads_ * key_count_, depth_).is_contiguous(Element::kFloat) &&
                values_.checked(keys_.pixels(), channels_).is_contiguous(Element::kFloat) &&
                (!mask_ || mask_->checked(pixels_, key_count_).is_contiguous(Element::kFloat)),
            "an operand has the wrong element or step");
    ArenaPlan& arena = pipeline.arena;
    for (int part = 0; part < pipeline.threads; ++part) {
      const size_t count = size_t(kQueriesAtOnce) * pitch_;
      rooms_.push_back({{arena, depth_, key_count_},
                        {arena, key_count_, channels_},
                        arena.reserve(count * sizeof(float)),
                        arena.reserve(count)});
    }
    score_offsets_ = grid_offsets(kQueriesAtOnce, pitch_, 1, 0);
    score_bias_.resize(key_count_);
    score_bias_.resize(pitch_, kScoreOfPadding);
    zeros_.resize(round_up(channels_, kPanel));
  }

  void run(Call& call) const override {
    const int pieces = divide_up(query_count_, kQueriesAtOnce);
    call.team.share(heads_ * pieces, [&](int part, int first, int stop) {
      const Room& room = rooms_[part];
      Matrix keys{}, values{};
      for (int at = first; at < stop; ++at) {
        const int head = at / pieces, query = at % pieces * kQueriesAtOnce;
        if (at == first || query == 0) {
          keys = room.keys.pack(kernels_, call, to_pack(call, head, false), score_bias_.data());
          values = room.values.pack(kernels_, call, to_pack(call, head, true), zeros_.data());
        }
        attend(call, room, keys, values, head * query_count_ + query,
               std::min(kQueriesAtOnce, query_count_ - query));
      }
    });
  }

 private:
  struct Room {
    PackedActivations keys, values;
    size_t scores, bytes;
  };

  PackArgs to_pack(const Call& call, int head, bool values) const {
    PackArgs args{};
    args.source = (values ? values_ : keys_).operand(call.arena, head * key_count_);
    args.pixels = key_count_, args.channels = values ? channels_ : depth_;
    args.pixels_are_inputs = values, args.is_int8 = is_int8_;
    args.factor = values ? 1 : factor_ * (is_int8_ ? queries_.grid().scale : 1);
    args.zero_point = values ? 0 : queries_.grid().zero_point;
    return args;
  }

  void attend(const Call& call, const Room& room, const Matrix& keys, const Matrix& values,
              int first, int count) const {
    float *scores = call.at<float>(room.scores), gains[kQueriesAtOnce];
    int8_t* bytes = is_int8_ ? call.at<int8_t>(room.bytes) : nullptr;
    Output to_scores{};
    to_scores.channels = pitch_, to_scores.lowest = -INFINITY, to_scores.highest = INFINITY;
    to_scores.target_count = 1, to_scores.targets[0].is_plain = true;
    to_scores.targets[0].data = scores, to_scores.targets[0].offsets = score_offsets_.data();
    if (mask_) to_scores.addend = mask_->operand(call.arena, first);
    const Operand queries = queries_.operand(call.arena, first);
    kernels_.layer_product({keys, queries.data, queries.offsets, nullptr}, to_scores, 0, count);
    kernels_.softmax_rows({scores, count, pitch_, bytes, gains});
    const void* shares = is_int8_ ? static_cast<const void*>(bytes) : scores;
    kernels_.layer_product({values, shares, score_offsets_.data(), gains},
                           output(call.arena, first), 0, count);
  }

  const Access queries_, keys_, values_;
  const std::optional<Access> mask_;
  const int heads_, depth_, key_count_, query_count_, pitch_;
  const float factor_;
  const bool is_int8_;
  std::vector<Room> rooms_;
  std::vector<int32_t> score_offsets_;
  Aligned<float> score_bias_, zeros_;
};

}  // namespace

std::unique_ptr<Stage> make_attention(const StageSpec& spec, Pipeline& pipeline) {
  return std::make_unique<Attention>(spec, pipeline);
}

}  // namespace csi
