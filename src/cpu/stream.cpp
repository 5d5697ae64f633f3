#include "cpu/stream.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

namespace rondo::cpu {

// Elements along the innermost axis, which are those of a tile from `at` on.
struct Stream::Run {
  int64_t offset;
  int64_t stride;
  const int64_t* pattern;  // Replaces the stride, if not null.
  int64_t count;
  int64_t at;

  int64_t operator[](int64_t i) const { return offset + (pattern != nullptr ? pattern[i] : i * stride); }
};

namespace {

// A mover transfers one element, a run of consecutive or of equal ones, or stands in for those out of range.

template <typename T>
struct Reader {
  const T* buffer;
  T* tile;

  void one(int64_t offset, int64_t at) const { tile[at] = buffer[offset]; }
  void consecutive(int64_t offset, int64_t count, int64_t at) const {
    std::memcpy(tile + at, buffer + offset, count * sizeof(T));
  }
  void repeated(int64_t offset, int64_t count, int64_t at) const {
    std::fill_n(tile + at, count, T{buffer[offset]});
  }
  void outside(int64_t count, int64_t at) const { std::fill_n(tile + at, count, T{0}); }
};

struct WordReader : Reader<Word> {
  const TileRoutines* routines;

  void repeated(int64_t offset, int64_t count, int64_t at) const {
    routines->spread({buffer + offset}, 1, count, tile + at);
  }
};

template <typename T>
struct Writer {
  T* buffer;
  const T* tile;

  void one(int64_t offset, int64_t at) const { buffer[offset] = tile[at]; }
  void consecutive(int64_t offset, int64_t count, int64_t at) const {
    std::memmove(buffer + offset, tile + at, count * sizeof(T));
  }
  void repeated(int64_t offset, int64_t count, int64_t at) const { one(offset, at + count - 1); }
  void outside(int64_t /*count*/, int64_t /*at*/) const {}
};

struct WeightReader {
  const PackedMatrix& weights;
  float* tile;

  void one(int64_t offset, int64_t at) const { consecutive(offset, 1, at); }
  void consecutive(int64_t offset, int64_t count, int64_t at) const {
    weights.decode(offset, count, tile + at);
  }
  void repeated(int64_t offset, int64_t count, int64_t at) const {
    one(offset, at);
    std::fill_n(tile + at + 1, count - 1, tile[at]);
  }
  void outside(int64_t count, int64_t at) const { std::fill_n(tile + at, count, 0.0F); }
};

struct Enumerator {
  Word* tile;

  void one(int64_t offset, int64_t at) const { tile[at] = static_cast<Word>(offset); }
  void consecutive(int64_t offset, int64_t count, int64_t at) const {
    for (int64_t i = 0; i < count; ++i) one(offset + i, at + i);
  }
  void repeated(int64_t offset, int64_t count, int64_t at) const {
    std::fill_n(tile + at, count, static_cast<Word>(offset));
  }
  void outside(int64_t /*count*/, int64_t /*at*/) const {}
};

template <typename Run, typename Mover>
void move_run(const Run run, const Mover mover) {
  if (run.pattern != nullptr) {
    for (int64_t i = 0; i < run.count; ++i) mover.one(run.offset + run.pattern[i], run.at + i);
  } else if (run.stride == 1) {
    mover.consecutive(run.offset, run.count, run.at);
  } else if (run.stride == 0) {
    mover.repeated(run.offset, run.count, run.at);
  } else {
    for (int64_t i = 0; i < run.count; ++i) mover.one(run.offset + i * run.stride, run.at + i);
  }
}

}  // namespace

Stream::Stream(const Access& access, const View& view, int64_t columns, Context& context)
    : routines_(&context.routines.tiles),
      columns_(columns),
      offset_(view.offset),
      index_stride_(access.index_stride),
      index_limit_(access.index_limit) {
  if (access.buffer != kNone) {
    data_ = context.addresses[access.buffer];
    weights_ = context.packed(access.buffer);
    if (!weights_) element_bytes_ = element_bytes(context.type(access.buffer));
  }
  for (size_t axis = view.shape.size(); axis-- > 0;) {
    if (view.shape[axis] > 1) axes_.push_back({view.shape[axis], view.strides[axis]});
  }
  if (axes_.empty()) axes_.push_back({1, 1});
  // Small parameters, such as a norm's weights.
  constexpr int64_t kSmallBytes = 4096;
  if (access.buffer != kNone && !weights_ && context.plan.buffers[access.buffer].arena == kNone) {
    const int64_t bytes = numel(context.plan.buffers[access.buffer].shape) * element_bytes_;
    if (bytes <= kSmallBytes) context.will_read(data_, bytes);
  }
  plan_runs(context.routines);
  context.will_read(axes_);
  context.will_read(pattern_);
}

// Short runs cost more to find than to move, so they become one axis with a table of offsets. A large view
// whose neighbours lie close together gets a longer one, to be read by shuffles.
void Stream::plan_runs(const Routines& routines) {
  constexpr int64_t kShort = 12;
  constexpr int64_t kLeastShuffled = 1 << 13;
  const bool is_short = axes_.size() > 1 && axes_[0].size < kShort;
  int64_t size = 1;
  for (const Axis& axis : axes_) size *= axis.size;
  const int64_t stride = axes_[0].stride;
  const bool is_dense = stride == 0 || stride == 1;
  if (size >= kLeastShuffled && index_limit_ == 0 && !weights_ && (is_short || !is_dense) &&
      std::abs(stride) <= 4) {
    const std::vector<Axis> unfolded = axes_;
    fold_axes(1024);
    shuffles_ = Shuffles(pattern_, element_bytes_, routines);
    if (shuffles_) return;
    axes_ = unfolded;
    pattern_.clear();
  }
  if (is_short) fold_axes(64);
}

void Stream::fold_axes(int64_t longest) {
  pattern_ = {0};
  while (!axes_.empty()) {
    Axis& axis = axes_.front();
    const int64_t length = std::ssize(pattern_);
    int64_t taken = std::min(axis.size, longest / length);
    while (axis.size % taken != 0) --taken;
    for (int64_t i = length; i < length * taken; ++i) pattern_.push_back(pattern_[i - length] + axis.stride);
    axis = {axis.size / taken, axis.stride * taken};
    if (axis.size > 1) break;
    axes_.erase(axes_.begin());
  }
  axes_.insert(axes_.begin(), {std::ssize(pattern_), 0});
}

template <typename Visit>
void Stream::walk(int64_t position, int64_t count, int64_t at, const Visit& visit) const {
  const Axis inner = axes_[0];
  const int64_t end = at + count;
  const auto visit_line = [&](int64_t offset, int64_t first) {
    const int64_t length = std::min(inner.size - first, end - at);
    visit(Run{offset + first * inner.stride, inner.stride, pattern_.empty() ? nullptr : &pattern_[first],
              length, at});
    at += length;
    position += length;
  };
  if (axes_.size() == 1) return visit_line(offset_, position);
  while (at < end) {
    // Positions fit in 32 bits, whose division is faster.
    auto rest = static_cast<uint32_t>(position);
    const auto next_coordinate = [&](const Axis& axis) {
      const uint32_t coordinate = rest % static_cast<uint32_t>(axis.size);
      rest /= static_cast<uint32_t>(axis.size);
      return int64_t{coordinate};
    };
    int64_t first = next_coordinate(inner);
    int64_t line = next_coordinate(axes_[1]);
    int64_t plane = offset_;
    for (size_t axis = 2; axis < axes_.size(); ++axis)
      plane += next_coordinate(axes_[axis]) * axes_[axis].stride;
    for (; line < axes_[1].size && at < end; ++line, first = 0)
      visit_line(plane + line * axes_[1].stride, first);
  }
}

template <typename Mover>
void Stream::move_indexed(const Run& run, const int32_t* indices, const Mover& mover) const {
  // Elements are consecutive where the index stands still along a dense axis, or counts along a repeated one.
  const bool may_be_consecutive =
      run.pattern == nullptr && (run.stride == 1 || (run.stride == 0 && index_stride_ == 1));
  const int32_t step = run.stride == 0 ? 1 : 0;
  for (int64_t i = 0; i < run.count;) {
    const int64_t index = indices[i];
    if (!in_range(index)) {
      mover.outside(1, run.at + i++);
    } else if (may_be_consecutive && i + 2 < run.count && indices[i + 2] == index + 2 * step) {
      const int64_t limit = step == 0 ? run.count - i : std::min(run.count - i, index_limit_ - index);
      const int64_t length = routines_->count_evenly_spaced(indices + i, limit, step);
      mover.consecutive(run[i] + index * index_stride_, length, run.at + i);
      i += length;
    } else {
      mover.one(run[i] + index * index_stride_, run.at + i);
      ++i;
    }
  }
}

template <typename Mover>
void Stream::move(const Region& tile, Indices indices, const Mover& mover) const {
  const auto* index = reinterpret_cast<const int32_t*>(indices.values.data);
  const bool by_row = index != nullptr && indices.per_row;
  const bool joined = tile.columns == columns_ && !by_row;
  const int64_t length = joined ? tile.size() : tile.columns;
  for (int64_t row = 0; row < (joined ? 1 : tile.rows); ++row) {
    const int64_t row_index = by_row ? index[row & indices.values.mask] : 0;
    if (by_row && !in_range(row_index)) {
      mover.outside(length, row * length);
      continue;
    }
    walk((tile.row + row) * columns_ + tile.column, length, row * length, [&](Run run) {
      if (index != nullptr && !by_row) return move_indexed(run, index + run.at, mover);
      run.offset += row_index * index_stride_;
      move_run(run, mover);
    });
  }
}

// Its runs come in the tile's order.
template <typename Visit>
void Stream::walk_tile(const Region& tile, const Visit& visit) const {
  const bool joined = tile.columns == columns_;
  const int64_t length = joined ? tile.size() : tile.columns;
  for (int64_t row = 0; row < (joined ? 1 : tile.rows); ++row)
    walk((tile.row + row) * columns_ + tile.column, length, row * length, visit);
}

const void* Stream::find(const Region& tile) const {
  const Axis inner = axes_[0];
  if (weights_ || inner.stride != 1 || (tile.rows > 1 && tile.columns != columns_)) return nullptr;
  const int64_t position = tile.row * columns_ + tile.column;
  if (axes_.size() > 1 && position % inner.size + tile.size() > inner.size) return nullptr;
  const void* found = nullptr;
  walk(position, 1, 0, [&](const Run& run) { found = data_ + run.offset * element_bytes_; });
  return found;
}

void Stream::read(const Region& tile, Indices indices, void* out) const {
  const auto reader = [&]<typename T>(T /*element*/) {
    return Reader<T>{reinterpret_cast<const T*>(data_), static_cast<T*>(out)};
  };
  if (shuffles_) {
    return walk_tile(tile, [&](const Run& run) {
      shuffles_.read(data_ + run.offset * element_bytes_, run.pattern - pattern_.data(), run.count,
                     static_cast<std::byte*>(out) + run.at * element_bytes_);
    });
  }
  if (weights_) return move(tile, indices, WeightReader{weights_, static_cast<float*>(out)});
  if (element_bytes_ == 4) return move(tile, indices, WordReader{reader(Word{}), routines_});
  if (element_bytes_ == 2) return move(tile, indices, reader(uint16_t{}));
  move(tile, indices, reader(uint8_t{}));
}

void Stream::write(const Region& tile, Indices indices, const void* values) const {
  const auto writer = [&]<typename T>(T /*element*/) {
    return Writer<T>{reinterpret_cast<T*>(data_), static_cast<const T*>(values)};
  };
  if (element_bytes_ == 4) return move(tile, indices, writer(Word{}));
  if (element_bytes_ == 2) return move(tile, indices, writer(uint16_t{}));
  move(tile, indices, writer(uint8_t{}));
}

void Stream::enumerate(const Region& tile, Word* out) const {
  if (!shuffles_) return move(tile, {}, Enumerator{out});
  walk_tile(tile, [&](const Run& run) {
    shuffles_.enumerate(run.offset, run.pattern - pattern_.data(), run.count, out + run.at);
  });
}

}  // namespace rondo::cpu
