#include "runtime/outline.h"

#include <algorithm>
#include <bit>
#include <unordered_map>
#include <utility>

#include "graph/substitute.h"

namespace rondo {

using graph::Kind;
using graph::Node;

void Outline::Numbers::clear() {
  // It shrinks again after a large graph, since clearing takes as long as it is.
  cells_.assign(std::clamp<size_t>(std::bit_ceil(4 * used_), 64, cells_.size()), {});
  used_ = 0;
}

int& Outline::Numbers::operator[](const void* address) {
  if (2 * used_ >= cells_.size()) {
    used_ = 0;
    for (const Cell& cell : std::exchange(cells_, std::vector<Cell>(4 * cells_.size()))) {
      if (cell.address != nullptr) (*this)[cell.address] = cell.number;
    }
  }
  constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
  const size_t mask = cells_.size() - 1;
  size_t place = (reinterpret_cast<uintptr_t>(address) * kGoldenRatio >> 32) & mask;
  while (cells_[place].address != address && cells_[place].address != nullptr) place = (place + 1) & mask;
  if (std::exchange(cells_[place].address, address) == nullptr) ++used_;
  return cells_[place].number;
}

void Outline::read(std::span<const planner::Output> outputs) {
  words_.clear();
  calls_.clear();
  windows_.clear();
  readers_.clear();
  operands_.clear();
  window_numbers_.clear();
  numbers_.clear();
  node_count_ = 0;
  for (const planner::Output& output : outputs) {
    const int root = visit(output.node.get());
    words_.push_back(-1 - root);  // A node's first word is not negative.
    add_memory(*output.memory).written = true;
  }
}

int Outline::visit(const Node* root) {
  path_.clear();
  if (numbers_[root] < 0) path_.emplace_back(root, 0);
  while (!path_.empty()) {
    auto& [node, next] = path_.back();
    if (next < node->inputs.size()) {
      const Node* input = node->inputs[next++].get();
      if (numbers_[input] < 0) path_.emplace_back(input, 0);
    } else {
      add(*node);
      numbers_[node] = node_count_++;
      path_.pop_back();
    }
  }
  return numbers_[root];
}

void Outline::add(const Node& node) {
  auto header = static_cast<int64_t>(node.inputs.size());
  const int flags =
      (node.adjacent ? 1 : 0) | (node.batch_invariant ? 2 : 0) | (node.distinct_sequences ? 4 : 0);
  for (const int field : {static_cast<int>(node.kind), static_cast<int>(node.type), static_cast<int>(node.op),
                          static_cast<int>(node.reduction) << 3 | flags, static_cast<int>(node.rounding)}) {
    header = header << 8 | field;
  }
  words_.push_back(header);
  for (const graph::NodePtr& input : node.inputs) words_.push_back(numbers_[input.get()]);
  if (node.kind == Kind::Apply) return;  // It has its inputs' shape.

  add_shape(node.shape);
  words_.push_back(static_cast<int64_t>(uint64_t{std::bit_cast<uint32_t>(node.scalar)} << 32 | node.bits));
  if (node.kind == Kind::Source) {
    add_memory(*node.memory).read = true;
  } else if (node.kind == Kind::Call) {
    calls_.push_back(&node);
  } else if (node.kind != Kind::Constant) {
    add_view(node, node.kind == Kind::View || node.kind == Kind::Gather ? 0
                   : node.kind == Kind::Product                         ? 1
                                                                        : SIZE_MAX);
  }
}

void Outline::add_view(const Node& node, size_t viewed_input) {
  const View& view = node.view;
  add_shape(view.shape);
  add_shape(view.strides);
  words_.insert(words_.end(), {node.index_stride, node.index_limit, view.offset, -1});
  if (viewed_input >= node.inputs.size()) return;
  const Node& source = *node.inputs[viewed_input];
  if (source.kind != Kind::Source || is_quantized(source.type)) return;

  int64_t low = view.offset;
  int64_t high = view.offset;
  int64_t touched = 1;
  const auto extend = [&](int64_t size, int64_t stride) {
    (stride < 0 ? low : high) += (size - 1) * stride;
    if (stride != 0 || size == 0) touched *= size;
  };
  for (size_t axis = 0; axis < view.shape.size(); ++axis) extend(view.shape[axis], view.strides[axis]);
  if (node.kind == Kind::Gather) extend(node.index_limit, node.index_stride);
  // Copying a window must cost about what reading it does, or little.
  constexpr int64_t kSmallWindow = 1 << 16;
  const int64_t count = high - low + 1;
  if (touched == 0 || count == numel(source.shape) || count > std::max(2 * touched, kSmallWindow)) return;
  if (node.kind == Kind::Gather && count > std::max(2 * numel(node.shape), kSmallWindow)) return;

  const auto [found, added] = window_numbers_.try_emplace({source.memory.get(), low, count}, windows_.size());
  if (added) windows_.push_back({&source, low, count});
  readers_.push_back({&node, viewed_input, found->second});
  words_.end()[-2] -= low;
  words_.back() = static_cast<int64_t>(found->second);
}

void Outline::add_shape(const Shape& shape) {
  words_.push_back(std::ssize(shape));
  for (const int64_t size : shape) words_.push_back(size);
}

Outline::Operand& Outline::add_memory(graph::Memory& memory) {
  int& number = numbers_[&memory];
  if (number < 0) {
    number = static_cast<int>(operands_.size());
    operands_.push_back({&memory});
  }
  words_.insert(words_.end(), {number, static_cast<int64_t>(memory.type), memory.fits_f16 ? 1 : 0});
  add_shape(memory.shape);
  return operands_[number];
}

std::vector<planner::Output> Outline::reading_from(
    std::span<const planner::Output> outputs,
    std::span<const std::shared_ptr<graph::Memory>> window_memories) const {
  std::vector<graph::NodePtr> sources;
  sources.reserve(window_memories.size());
  for (const auto& memory : window_memories)
    sources.push_back(memory != nullptr ? graph::source(memory) : nullptr);
  // A source that is replaced by itself has its readers copied, and those are then edited.
  graph::Substitutions unchanged;
  std::unordered_map<const Node*, const Reader*> moved;
  for (const Reader& reader : readers_) {
    if (sources[reader.window] == nullptr) continue;
    const graph::NodePtr& source = reader.node->inputs[reader.input];
    unchanged[source.get()] = source;
    moved[reader.node] = &reader;
  }
  std::vector<planner::Output> edited(outputs.begin(), outputs.end());
  if (moved.empty()) return edited;

  std::vector<graph::NodePtr> roots;
  roots.reserve(outputs.size());
  for (const planner::Output& output : outputs) roots.push_back(output.node);
  roots = graph::substitute(roots, std::move(unchanged), [&](const Node& original, Node& copy) {
    const auto found = moved.find(&original);
    if (found == moved.end()) return;
    const Reader& reader = *found->second;
    copy.inputs[reader.input] = sources[reader.window];
    copy.view.offset -= windows_[reader.window].start;
  });
  for (size_t i = 0; i < roots.size(); ++i) edited[i].node = roots[i];
  return edited;
}

}  // namespace rondo
