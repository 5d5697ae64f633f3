// The devices' generators, and the uniform and normal numbers that they give.
#include <array>
#include <bit>
#include <numbers>
#include <utility>

#include "base/fail.h"
#include "rondo/ops.h"
#include "runtime/runtime.h"
#include "tensor/access.h"
#include "tensor/autograd/checkpoint.h"
#include "tensor/random_number.h"

namespace rondo {
namespace {

using graph::NodePtr;
using Words = std::array<NodePtr, 2>;

NodePtr with_word(Op op, const NodePtr& x, uint32_t word) {
  return graph::apply(op, {x, graph::constant(DType::U32, x->shape, word)});
}

// Threefry-2x32 with 20 rounds (Salmon, Moraes, Dror and Shaw, 2011).
constexpr std::array<uint32_t, 8> kThreefryRotations = {13, 15, 26, 6, 17, 29, 16, 24};
constexpr uint32_t kThreefryParity = 0x1BD11BDA;

Words threefry(const Words& key, Words x) {
  const std::array keys = {key[0], key[1],
                           with_word(Op::Xor, graph::apply(Op::Xor, {key[0], key[1]}), kThreefryParity)};
  const auto inject = [&](uint32_t count) {
    x[0] = graph::apply(Op::Add, {x[0], keys[count % 3]});
    x[1] = graph::apply(Op::Add, {x[1], with_word(Op::Add, keys[(count + 1) % 3], count)});
  };
  inject(0);
  for (uint32_t round = 0; round < 20; ++round) {
    const uint32_t bits = kThreefryRotations[round % 8];
    x[0] = graph::apply(Op::Add, {x[0], x[1]});
    const NodePtr rotated = graph::apply(
        Op::Or, {with_word(Op::ShiftLeft, x[1], bits), with_word(Op::ShiftRight, x[1], 32 - bits)});
    x[1] = graph::apply(Op::Xor, {rotated, x[0]});
    if (round % 4 == 3) inject(round / 4 + 1);
  }
  return x;
}

NodePtr with_number(Op op, const NodePtr& x, double number) {
  return graph::apply(op, {x, constant_node("rand", number, DType::F32, x->shape)});
}

// The top 24 bits, as a fraction.
NodePtr fraction(const NodePtr& word) {
  return with_number(Op::Mul, graph::cast(with_word(Op::ShiftRight, word, 8), DType::F32), 0x1p-24);
}

Storage& generator_of(const Device& device) {
  // The generator belongs to its device, so its own handle does not keep the device open.
  if (Trace* trace = Trace::current()) trace->meet(device);
  Storage& generator = *Runtime::of(device).generator();
  autograd::Checkpoint* checkpoint = autograd::Checkpoint::current();
  return checkpoint == nullptr ? generator : checkpoint->redirect(generator);
}

// Two random words for each element. Advances the device's generator.
Words draw(const Shape& shape, const Device& device) {
  numel(shape);
  Storage& generator = generator_of(device);
  const NodePtr state = generator.value();
  const auto word = [&](int64_t index, const Shape& size) {
    return graph::view_of(state, {size, Shape(size.size(), 0), index});
  };
  generator.assign(graph::make_node({.kind = graph::Kind::Update,
                                     .type = DType::U32,
                                     .shape = state->shape,
                                     .inputs = {state, with_word(Op::Add, word(2, {}), 1)},
                                     .view = {.offset = 2}}));
  const NodePtr places = graph::make_node({.kind = graph::Kind::Iota, .type = DType::I32, .shape = shape});
  return threefry({word(0, shape), word(1, shape)}, {graph::cast(places, DType::U32), word(2, shape)});
}

}  // namespace

Tensor rand(Shape shape, const Device& device) { return tensor_of(fraction(draw(shape, device)[0]), device); }

// Box and Muller's transform.
Tensor randn(Shape shape, const Device& device) {
  const Words words = draw(shape, device);
  const NodePtr positive = with_number(Op::Add, fraction(words[0]), 0x1p-24);
  // An inexact logarithm may be positive near 1.
  const NodePtr square = with_number(Op::Max, with_number(Op::Mul, graph::apply(Op::Log, {positive}), -2), 0);
  const NodePtr angle =
      with_number(Op::Mul, with_number(Op::Sub, fraction(words[1]), 0.5), 2 * std::numbers::pi);
  return tensor_of(graph::apply(Op::Mul, {graph::apply(Op::Sqrt, {square}), graph::apply(Op::Cos, {angle})}),
                   device);
}

void manual_seed(uint64_t seed, const Device& device) {
  TensorAccess::whole(Runtime::of(device).generator())
      .write<uint32_t>({static_cast<uint32_t>(seed), static_cast<uint32_t>(seed >> 32), 0U});
}

Tensor get_rng_state(const Device& device) { return tensor_of(generator_of(device).value(), device); }

void set_rng_state(const Tensor& state, const Device& device) {
  if (state.dtype() != DType::U32 || state.shape() != Shape{3})
    fail("set_rng_state: expected u32 [3], got {} {}", name(state.dtype()), to_string(state.shape()));
  const Tensor here = state.to(device);
  generator_of(device).assign(node_of(here));
}

Tensor uniform(const Tensor& seed, const Tensor& counter) {
  check_same_device("uniform", seed, counter);
  const Shape shape = broadcast_shapes("uniform", seed.shape(), counter.shape());
  const auto word = [&](const Tensor& x) { return graph::cast(index_node("uniform", x, shape), DType::U32); };
  const NodePtr zero = graph::constant(DType::U32, shape, 0);
  return tensor_of(fraction(threefry({word(seed), zero}, {word(counter), zero})[0]), seed.device());
}

float uniform_number(int32_t seed, int32_t counter) {
  const auto key = static_cast<uint32_t>(seed);
  const std::array<uint32_t, 3> keys = {key, 0, key ^ kThreefryParity};
  std::array<uint32_t, 2> x = {static_cast<uint32_t>(counter) + key, 0};
  for (uint32_t round = 0; round < 20; ++round) {
    x[0] += x[1];
    x[1] = std::rotl(x[1], static_cast<int>(kThreefryRotations[round % 8])) ^ x[0];
    if (round % 4 != 3) continue;
    const uint32_t count = round / 4 + 1;
    x[0] += keys[count % 3];
    x[1] += keys[(count + 1) % 3] + count;
  }
  return static_cast<float>(x[0] >> 8) * 0x1p-24F;
}

}  // namespace rondo
