#include "tools/recipes.h"

#include <fmt/core.h>

#include <array>
#include <bit>

#include "base/arithmetic.h"
#include "base/formats.h"
#include "gpu/repack.h"

namespace rondo::tools {
namespace {

using Constants = Example::Constants;

constexpr std::array kFloatTypes = {DType::F32, DType::F16, DType::BF16};
constexpr int64_t kPageSize = 64;

// A thread takes four elements.
void map_over(Example& example, const Size& rows, const Size& columns) {
  example.workgroups = [=](const Constants& constant) {
    const Size quads = ceil_div(columns, 4);
    return ceil_div(rows.value == 1 ? quads : rows * quads, constant("kThreads"));
  };
}

Size element_count(Example& example) {
  Size count = example.size("count", 100003 + 1000 * example.shift);
  map_over(example, 1, count);
  return count;
}

Recipe binary(std::string name, std::string computes,
              Tensor (*function)(Example&, const Tensor&, const Tensor&)) {
  return {std::move(name), std::move(computes), [=](Example& example) {
            const Size count = element_count(example);
            const Tensor x = example.buffer("x", DType::F32, {count});
            const Tensor y = example.buffer("y", DType::F32, {count});
            example.buffer("out", DType::F32, {count}).copy_(function(example, x, y));
          }};
}

Recipe cast(DType from, DType to) {
  return {fmt::format("cast_{}_{}", name(from), name(to)), "out = x", [=](Example& example) {
            const Size count = element_count(example);
            const Tensor x = example.buffer("x", from, {count});
            example.buffer("out", to, {count}).copy_(x);
          }};
}

Recipe by_rows(std::string name, std::string computes,
               Tensor (*function)(Example&, const Tensor&, const Size&)) {
  return {std::move(name), std::move(computes), [=](Example& example) {
            const Size rows = example.size("rows", 37 + 4 * example.shift);
            const Size columns = example.size("columns", 1009 + 4 * example.shift);
            const Tensor x = example.buffer("x", DType::F32, {rows, columns});
            example.buffer("out", DType::F32, {rows, columns}).copy_(function(example, x, columns));
            example.workgroups = [=](const Constants&) { return Size(rows); };
          }};
}

Tensor normalize(Example& example, const Tensor& x, const Size& columns) {
  const auto width = static_cast<float>(columns.value);
  example.others.emplace_back("bits(columns)", std::bit_cast<uint32_t>(width));
  example.others.emplace_back("bits(1 / columns)", std::bit_cast<uint32_t>(1 / width));
  return rms_norm(x, example.buffer("weight", DType::F32, {columns}), example.number("epsilon", 1e-5F));
}

struct Weights {
  Size outputs, inner;
  Tensor tensor;
};

Weights weights(Example& example, DType type) {
  const Size outputs = example.size("outputs", 236 + 8 * example.shift);
  const Size inner = example.size("inner", 4096 - 256 * example.shift);
  if (is_quantized(type)) {
    example.others.emplace_back("inner / 32", inner.value / 32);
    example.lone_size("row_bytes", gpu::packed_row_bytes(type, inner.value));
  }
  return {outputs, inner, example.buffer("weights", type, {outputs, inner})};
}

void gather_rows(Example& example, DType type) {
  const auto [outputs, inner, matrix] = weights(example, type);
  const Size rows = example.size("rows", 37 + 4 * example.shift);
  const Tensor indices = example.buffer("indices", DType::I32, {rows});
  example.buffer("out", DType::F32, {rows, inner}).copy_(index_select(matrix, 0, indices));
  map_over(example, rows, inner);
}

void matvec(Example& example, DType type) {
  const Weights matrix = weights(example, type);
  const Tensor x = example.buffer("x", DType::F32, {1, matrix.inner});
  example.buffer("out", DType::F32, {1, matrix.outputs}).copy_(linear(x, matrix.tensor));
  example.workgroups = [=](const Constants& constant) {
    return ceil_div(matrix.outputs, constant("kGroupRows"));
  };
}

void matmul(Example& example, DType type) {
  const Weights matrix = weights(example, type);
  const Size rows = example.size("rows", 691 + 400 * example.shift);
  const Tensor x = example.buffer("x", example.matrices ? DType::F16 : DType::F32, {rows, matrix.inner});
  example.buffer("out", DType::F32, {rows, matrix.outputs}).copy_(linear(x.to(DType::F32), matrix.tensor));
  example.workgroups = [=](const Constants& constant) {
    return ceil_div(rows, constant("kTileRows")) * ceil_div(matrix.outputs, constant("kTileOutputs"));
  };
}

void attention(Example& example, int64_t width, int64_t group) {
  const Size tokens = example.size("tokens", 691 + 400 * example.shift);
  const Size kv_heads = example.size("kv_heads", 3 + 2 * example.shift);
  const Size heads = kv_heads * group;
  example.factors.emplace_back(group);
  example.factors.emplace_back(width);
  const Size pages = example.lone_size("pages", 53 + 6 * example.shift);
  const Size sequence_count = example.lone_size("sequence_count", 7 + 4 * example.shift);
  const Size sequence_pages = example.lone_size("sequence_pages", 13 + 4 * example.shift);

  const Tensor queries = example.buffer("queries", DType::F32, {tokens, heads, width});
  const Tensor keys = example.buffer("keys", DType::F16, {pages, kPageSize, kv_heads, width});
  const Tensor values = example.buffer("values", DType::F16, {pages, kPageSize, kv_heads, width});
  const PagedTokens places = {example.buffer("page_table", DType::I32, {sequence_count, sequence_pages}),
                              example.buffer("sequences", DType::I32, {tokens}),
                              example.buffer("positions", DType::I32, {tokens})};
  example.buffer("out", DType::F32, {tokens, heads, width})
      .copy_(paged_attention(queries, keys, values, places, example.number("scale", 0.3F)));
  example.workgroups = [=, matrices = example.matrices, lanes = 32](const Constants& constant) {
    if (!matrices) return tokens * kv_heads * (group / constant("kHeads"));
    return kv_heads * ceil_div(tokens * group, constant("kThreads") / lanes * constant("kM"));
  };
}

// The first launch surveys chunks of each row, with a team of 32 threads for each. The second draws.
void sampling(Example& example, size_t launch) {
  constexpr int64_t kChunk = 256;
  const Size rows = example.size("rows", 3 + 4 * example.shift);
  const Size columns = example.size("columns", 200003 + 1000 * example.shift);
  const Size chunks = rows * ceil_div(columns, kChunk);
  example.others.push_back(chunks * (4 * kChunk));
  const Tensor logits = example.buffer("logits", DType::F32, {rows, columns});
  const Sampled drawn = sample(logits, logits, example.buffer("settings", DType::F32, {rows, 5}));
  example.buffers.push_back({"choice", "i32[rows]", drawn.choice});
  example.buffers.push_back({"log_probability", "f32[rows]", drawn.log_probability});
  example.buffers.push_back({"scratch", fmt::format("u8[{}]", (chunks * (4 * kChunk + 16)).text), {}});
  example.launch = launch;
  example.launches = 2;
  example.workgroups = [=](const Constants& constant) {
    return launch == 0 ? ceil_div(chunks, constant("kThreads") / 32) : Size(rows);
  };
}

}  // namespace

Size operator*(const Size& a, const Size& b) {
  return b.value == 1 ? a : Size(a.text + " * " + b.text, a.value * b.value);
}

Size ceil_div(const Size& a, const Size& b) {
  return {fmt::format("ceil_div({}, {})", a.text, b.text), rondo::ceil_div(a.value, b.value)};
}

Size Example::size(const std::string& name, int64_t value) {
  parameters.emplace_back(name, "u32");
  return factors.emplace_back(name, value);
}

Size Example::lone_size(const std::string& name, int64_t value) {
  parameters.emplace_back(name, "u32");
  return others.emplace_back(name, value);
}

float Example::number(const std::string& name, float value) {
  parameters.emplace_back(name, "f32");
  value *= static_cast<float>(1 + shift);
  others.emplace_back(fmt::format("bits({})", name), std::bit_cast<uint32_t>(value));
  return value;
}

Tensor Example::buffer(const std::string& name, DType type, const std::vector<Size>& shape) {
  Shape sizes;
  std::string text;
  for (const Size& size : shape) {
    sizes.push_back(size.value);
    text += (text.empty() ? "" : ", ") + size.text;
  }
  // bf16 reaches cooperative matrices only as weights, which are known to lie within f16's range.
  const Tensor tensor =
      is_quantized(type) || (type == DType::BF16 && name == "weights")
          ? Tensor::from_weights(type, sizes, std::vector<std::byte>(byte_size(type, numel(sizes))), device)
          : empty(sizes, type, device);
  buffers.push_back({name, fmt::format("{}[{}]", rondo::name(type), text), tensor});
  return tensor;
}

std::vector<Recipe> standard_recipes() {
  using T = const Tensor&;
  std::vector<Recipe> recipes = {
      binary("add", "out = x + y", [](Example&, T x, T y) { return x + y; }),
      binary("scaled_add", "out = alpha * x + y",
             [](Example& e, T x, T y) { return x * e.number("alpha", 0.3F) + y; }),
      binary("mul", "out = x * y", [](Example&, T x, T y) { return x * y; }),
      binary("silu_mul", "out = silu(x) * y", [](Example&, T x, T y) { return silu(x) * y; }),
      by_rows("rms_norm", "out = rms_norm(x, weight, epsilon)", normalize),
      by_rows("softmax", "out = softmax(x)", [](Example&, T x, const Size&) { return softmax(x); }),
      {"sample_survey", "scratch = what sample_draw needs", [](Example& e) { sampling(e, 0); }},
      {"sample_draw", "choice, log_probability = sample(logits, logits, settings)",
       [](Example& e) { sampling(e, 1); }},
  };
  for (const DType from : kFloatTypes) {
    for (const DType to : kFloatTypes) {
      if (from != to) recipes.push_back(cast(from, to));
    }
  }
  std::vector<DType> weight_types(kFloatTypes.begin(), kFloatTypes.end());
  for (const DType type : weight_formats()) weight_types.push_back(type);
  for (const DType type : weight_types) {
    const std::string format(name(type));
    recipes.push_back({"gather_" + format, "out = index_select(weights, 0, indices)",
                       [=](Example& e) { gather_rows(e, type); }});
    recipes.push_back({"matvec_" + format, "out = linear(x, weights)", [=](Example& e) { matvec(e, type); }});
    recipes.push_back({"matmul_" + format, "out = linear(x, weights)", [=](Example& e) { matmul(e, type); },
                       type == DType::F32 ? 0 : 8});
  }
  for (const int64_t width : {64, 128}) {
    for (const int64_t group : {1, 2, 4, 8}) {
      recipes.push_back(
          {fmt::format("attention_w{}_g{}", width, group),
           "out = paged_attention(queries, keys, values, {page_table, sequences, positions}, scale)",
           [=](Example& e) { attention(e, width, group); }, 16});
    }
  }
  return recipes;
}

}  // namespace rondo::tools
