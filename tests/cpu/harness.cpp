#include "cpu/harness.h"

#include <algorithm>
#include <cmath>

#include "base/formats.h"
#include "base/parallel.h"

namespace rondo::cpu {

INSTANTIATE_TEST_SUITE_P(Cpu, EverySet, testing::ValuesIn(instruction_sets()),
                         [](const auto& test) { return std::string(test.param->name); });

EverySet::EverySet() { set_thread_count(3); }

EverySet::Weights EverySet::random_weights(DType type, int64_t rows, int64_t columns) {
  std::vector<std::byte> bytes(byte_size(type, rows * columns));
  std::vector<float> values(rows * columns);
  if (!is_quantized(type)) {
    quantize(type, random_normal(rows * columns), bytes);
    dequantize(type, bytes, values);
    return {upload(type, bytes), values};
  }
  // Any bytes are a block, but for scales that are not finite.
  for (int64_t block = 0; block < rows * columns / block_size(type); ++block) {
    const auto encoded = std::span(bytes).subspan(block * block_bytes(type), block_bytes(type));
    const auto decoded = std::span(values).subspan(block * block_size(type), block_size(type));
    do {
      for (std::byte& byte : encoded) byte = static_cast<std::byte>(random_());
      dequantize(type, encoded, decoded);
    } while (!std::ranges::all_of(decoded, [](float value) { return std::abs(value) < 1000; }));
  }
  return {bind({type, {rows, columns}}, backend_->upload_weights(type, rows, columns, bytes)), values};
}

std::vector<float> EverySet::random_normal(int64_t count) {
  std::normal_distribution<float> normal;
  std::vector<float> values(count);
  for (float& value : values) value = normal(random_);
  return values;
}

Expr EverySet::loading(BufferId buffer, int64_t rows, int64_t columns, DType type) {
  ExprBuilder builder(rows, columns);
  return builder.result(builder.load(buffer, type));
}

Expr EverySet::storing(BufferId buffer, int64_t rows, int64_t columns) {
  ExprBuilder builder(rows, columns);
  return builder.store(buffer, builder.input(0));
}

void EverySet::run(const decltype(Step::work)& work) {
  plan_.steps = {{work}};
  backend_->prepare(std::make_shared<Plan>(plan_), bindings_)->run(1);
}

BufferId EverySet::bind(const PlanBuffer& described, const std::shared_ptr<Buffer>& buffer) {
  plan_.buffers.push_back(described);
  bindings_.push_back({buffer});
  return static_cast<BufferId>(bindings_.size()) - 1;
}

}  // namespace rondo::cpu
