#include <algorithm>
#include <array>

#include "cpu/calls/attention_inputs.h"
#include "cpu/calls/calls.h"

namespace rondo::cpu {
namespace {

// One task for each head of keys computes all three gradients, with five products. Where that would leave
// threads idle, some tasks take a range of keys and others a tile of queries, which repeats two of the
// products. Every sum has the same order either way.
class AttentionGradient final : public Kernel {
 public:
  AttentionGradient(const CallStep& step, Context& context)
      : in_(step, context),
        output_(step.inputs[in_.call.output_input()], context),
        output_gradient_(step.inputs[in_.call.output_gradient_input()], context),
        log_sums_(step.inputs[in_.call.log_sum_input()], context),
        key_width_(in_.key.width()),
        value_width_(in_.value.width()),
        key_pitch_(round_up(key_width_, in_.strip_width)),
        value_pitch_(round_up(value_width_, in_.strip_width)),
        of_query_(step.results[0], context),
        of_key_(step.results[1], context),
        of_value_(step.results[2], context) {
    const int64_t widest = std::max(key_width_, value_width_);
    context.reserve(
        {.per_thread = ScratchArrays::bytes(
             {kAttentionTile * widest, kAttentionTile * key_width_, kAttentionTile * value_width_,
              kAttentionTile * key_pitch_, kAttentionTile * value_pitch_, kAttentionTile * key_width_,
              kAttentionBlock * key_width_, kAttentionBlock * value_width_, kAttentionBlock * kWidestStrip,
              kAttentionBlock * kWidestStrip, in_.call.keys * key_pitch_, in_.call.keys * value_pitch_})});
  }

  void run(Team& team) const override {
    const graph::Attention& call = in_.call;
    const int64_t kv_heads = call.batch * call.kv_heads;
    if (5 * round_up(kv_heads, team.size()) <= 7 * kv_heads) {
      team.run(kv_heads, [&](int64_t task, const Worker& worker) {
        differentiate_keys(task, {0, call.keys}, true, worker);
      });
      return;
    }
    const int64_t length =
        round_up(ceil_div(call.keys * kv_heads, 4 * int64_t{team.size()}), kAttentionBlock);
    const int64_t key_tasks = kv_heads * ceil_div(call.keys, length);
    const int64_t heads = call.batch * call.heads;
    const int64_t tiles = ceil_div(call.queries, kAttentionTile);
    team.run(key_tasks + heads * tiles, [&](int64_t task, const Worker& worker) {
      if (task < key_tasks) {
        const int64_t first = task / kv_heads * length;
        differentiate_keys(task % kv_heads, {first, std::min(first + length, call.keys)}, false, worker);
      } else {
        const int64_t head = (task - key_tasks) % heads;
        const int64_t first = (tiles - 1 - (task - key_tasks) / heads) * kAttentionTile;
        differentiate_tile(tile_at(head / call.heads, head % call.heads, first), {0, call.keys},
                           {.queries = true}, arrays_of(worker), worker);
      }
    });
  }

 private:
  struct Wanted {
    bool queries = false, keys = false;
  };

  struct Arrays {
    float* rows;
    float *queries, *incoming;                // Strips with a query in each column.
    float *query_columns, *incoming_columns;  // Strips with a query in each row.
    float* of_queries;                        // Like `queries`.
    float *keys, *values;
    float *weights, *of_scores;
    float *of_keys, *of_values;  // Rows, from the task's first key.
  };

  struct TileTerms {
    std::array<float, kAttentionTile> largest = {}, log_total = {}, along_output = {};
  };

  Arrays arrays_of(const Worker& worker) const {
    ScratchArrays arrays(worker);
    return {arrays.take(kAttentionTile * std::max(key_width_, value_width_)),
            arrays.take(kAttentionTile * key_width_),
            arrays.take(kAttentionTile * value_width_),
            arrays.take(kAttentionTile * key_pitch_),
            arrays.take(kAttentionTile * value_pitch_),
            arrays.take(kAttentionTile * key_width_),
            arrays.take(kAttentionBlock * key_width_),
            arrays.take(kAttentionBlock * value_width_),
            arrays.take(kAttentionBlock * kWidestStrip),
            arrays.take(kAttentionBlock * kWidestStrip),
            arrays.take(in_.call.keys * key_pitch_),
            arrays.take(in_.call.keys * value_pitch_)};
  }

  QueryTile tile_at(int64_t batch, int64_t head, int64_t first) const {
    return {batch, head, {first, std::min(first + kAttentionTile, in_.call.queries)}};
  }

  // `index` counts through [batch, kv_heads].
  void differentiate_keys(int64_t index, TokenRange keys, bool also_queries, const Worker& worker) const {
    const graph::Attention& call = in_.call;
    const int64_t batch = index / call.kv_heads;
    const int64_t kv_head = index % call.kv_heads;
    const Arrays arrays = arrays_of(worker);
    std::fill_n(arrays.of_keys, keys.size() * key_pitch_, 0.0F);
    std::fill_n(arrays.of_values, keys.size() * value_pitch_, 0.0F);
    for (int64_t head = kv_head * call.group(); head < (kv_head + 1) * call.group(); ++head) {
      for (int64_t first = 0; first < call.queries; first += kAttentionTile)
        differentiate_tile(tile_at(batch, head, first), keys, {also_queries, true}, arrays, worker);
    }
    of_key_.write(batch, kv_head, keys, {arrays.of_keys, key_pitch_}, worker);
    of_value_.write(batch, kv_head, keys, {arrays.of_values, value_pitch_}, worker);
  }

  // Rows [count, width] become strips of kAttentionTile rows, side by side.
  void to_column_strips(const float* rows, int64_t count, int64_t width, float* strips) const {
    const int64_t strip = in_.strip_width;
    for (int64_t column = 0; column < width; column += strip) {
      const int64_t columns = std::min(strip, width - column);
      for (int64_t i = 0; i < count; ++i) {
        float* to = strips + column * kAttentionTile + i * strip;
        std::fill(std::copy_n(rows + i * width + column, columns, to), to + strip, 0.0F);
      }
    }
  }

  TileTerms load_tile(const QueryTile& tile, Wanted wanted, const Arrays& arrays) const {
    const int64_t count = tile.queries.size();
    in_.query.read(tile.batch, tile.head, tile.queries, arrays.rows);
    in_.to_strips(arrays.rows, count, key_width_, arrays.queries);
    if (wanted.keys) to_column_strips(arrays.rows, count, key_width_, arrays.query_columns);
    output_gradient_.read(tile.batch, tile.head, tile.queries, arrays.rows);
    in_.to_strips(arrays.rows, count, value_width_, arrays.incoming);
    if (wanted.keys) to_column_strips(arrays.rows, count, value_width_, arrays.incoming_columns);

    TileTerms terms;
    for (int64_t i = 0; i < count; ++i) {
      const int64_t query = tile.queries.first + i;
      const float* log_sum = log_sums_.row(tile.batch, tile.head, query);
      terms.largest[i] = log_sum[0];
      terms.log_total[i] = log_sum[1];
      in_.routines.dense.dot(in_.call.type, output_.row<std::byte>(tile.batch, tile.head, query), 0, 1,
                             arrays.rows + i * value_width_, value_width_, &terms.along_output[i]);
    }
    return terms;
  }

  // sums [keys, pitch] += the strip `factors`, which is [keys, queries], by those queries' rows of `columns`.
  void add_to_keys(const float* factors, int64_t keys, int64_t queries, const float* columns, float* sums,
                   int64_t pitch) const {
    for (int64_t column = 0; column < pitch; column += in_.strip_width) {
      in_.routines.dense.multiply({factors, in_.strip_width, 1}, keys, queries,
                                  columns + column * kAttentionTile, sums + column, pitch, true);
    }
  }

  void differentiate_tile(const QueryTile& tile, TokenRange keys, Wanted wanted, const Arrays& arrays,
                          const Worker& worker) const {
    const TokenRange reached = in_.keys_seen(tile.queries).within(keys);
    if (reached.size() <= 0 && !wanted.queries) return;
    const DenseRoutines& dense = in_.routines.dense;
    const int64_t strip = in_.strip_width;
    const TileTerms terms = load_tile(tile, wanted, arrays);
    AttentionInputs::Storage storage;
    std::fill_n(arrays.of_queries, round_up(tile.queries.size(), strip) * key_width_, 0.0F);

    in_.for_blocks(reached, [&](TokenRange block) {
      in_.key.read(tile.batch, tile.head / in_.call.group(), block, arrays.keys);
      in_.value.read(tile.batch, tile.head / in_.call.group(), block, arrays.values);
      in_.for_strips(tile, block, [&](int64_t i, const QueryTile& part, TokenRange seen) {
        const float* key_rows = arrays.keys + (seen.first - block.first) * key_width_;
        const float* value_rows = arrays.values + (seen.first - block.first) * value_width_;
        dense.multiply({key_rows, key_width_, 1}, seen.size(), key_width_, arrays.queries + i * key_width_,
                       arrays.weights, strip, false);
        dense.multiply({value_rows, value_width_, 1}, seen.size(), value_width_,
                       arrays.incoming + i * value_width_, arrays.of_scores, strip, false);
        in_.routines.dense_attention.differentiate(
            in_.describe(part, seen, storage),
            {&terms.largest[i], &terms.log_total[i], &terms.along_output[i]}, arrays.weights,
            arrays.of_scores);
        if (wanted.queries) {
          dense.multiply({key_rows, 1, key_width_}, key_width_, seen.size(), arrays.of_scores,
                         arrays.of_queries + i * key_width_, strip, true);
        }
        if (wanted.keys) {
          const int64_t row = seen.first - keys.first;
          add_to_keys(arrays.of_scores, seen.size(), part.queries.size(), arrays.query_columns + i * strip,
                      arrays.of_keys + row * key_pitch_, key_pitch_);
          add_to_keys(arrays.weights, seen.size(), part.queries.size(), arrays.incoming_columns + i * strip,
                      arrays.of_values + row * value_pitch_, value_pitch_);
        }
      });
    });

    if (!wanted.queries) return;
    in_.from_strips(arrays.of_queries, tile.queries.size(), key_width_, arrays.rows);
    of_query_.write(tile.batch, tile.head, tile.queries, {arrays.rows, key_width_}, worker);
  }

  AttentionInputs in_;
  HeadRows output_, output_gradient_, log_sums_;
  int64_t key_width_, value_width_;  // Padded.
  int64_t key_pitch_, value_pitch_;  // Whole strips.
  HeadResult of_query_, of_key_, of_value_;
};

}  // namespace

std::unique_ptr<Kernel> make_attention_gradient(const CallStep& step, Context& context) {
  return make_kernel<AttentionGradient>(step, context);
}

}  // namespace rondo::cpu
