#include "reference/evaluator.h"

#include <cstring>
#include <functional>

#include "base/fail.h"
#include "base/formats.h"
#include "plan/backend.h"
#include "plan/expr.h"
#include "plan/rounding.h"
#include "reference/families.h"

namespace rondo::reference {
namespace {

using graph::Kind;
using graph::Node;

template <typename T>
Array decode_as(std::span<const std::byte> bytes) {
  Array values(bytes.size() / sizeof(T));
  for (size_t i = 0; i < values.size(); ++i) {
    T value;
    std::memcpy(&value, &bytes[i * sizeof(T)], sizeof(T));
    values[i].value = static_cast<double>(value);
  }
  return values;
}

// The place of a view's element number `element`.
int64_t locate(const View& view, int64_t element) {
  int64_t place = view.offset;
  for (size_t axis = view.shape.size(); axis-- > 0;) {
    place += element % view.shape[axis] * view.strides[axis];
    element /= view.shape[axis];
  }
  return place;
}

Array each_element(const Node& node, const std::function<Number(int64_t)>& element) {
  Array values(numel(node.shape));
  for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = element(i);
  return values;
}

// Joins what `function` makes of each row of the node's inputs.
Array each_row(const Node& node, const Operands& in,
               const std::function<Array(const std::vector<Row>&)>& function) {
  const Shape& shape = node.inputs[0]->shape;
  const int64_t count = shape.empty() ? 1 : numel({shape.begin(), shape.end() - 1});
  Array values;
  for (int64_t row = 0; row < count; ++row) {
    std::vector<Row> rows;
    for (size_t i = 0; i < in.size(); ++i) {
      const size_t width = in[i].size() / count;
      rows.push_back(Row(in[i]).subspan(row * width, width));
    }
    const Array result = function(rows);
    values.insert(values.end(), result.begin(), result.end());
  }
  return values;
}

Number apply_at(const Node& node, const Operands& in, int64_t i) {
  const DType type = node.inputs[0]->type;
  if (node.op == Op::Cast) return cast(in[0][i], is_quantized(type) ? DType::F32 : type, node.type);
  if (node.op == Op::Bitcast) return bitcast(in[0][i], type, node.type);
  return apply(node.op, type, in[0][i], in.size() > 1 ? in[1][i] : Number{},
               in.size() > 2 ? in[2][i] : Number{});
}

// Where element `p` of a gather or scatter lies, or -1 if its index is out of range.
int64_t locate_indexed(const Node& node, Number index, int64_t p) {
  if (index.value < 0 || index.value >= static_cast<double>(node.index_limit)) return -1;
  return locate(node.view, p) + static_cast<int64_t>(index.value) * node.index_stride;
}

Number gather_at(const Node& node, const Operands& in, int64_t p) {
  if (in[1][p].error > 0) return kAnything;
  const int64_t place = locate_indexed(node, in[1][p], p);
  if (place < 0) return {};
  Number element = in[0].at(place);
  // An offset and a product of like size may cancel, with or without a fused multiply-add.
  if (is_quantized(node.inputs[0]->type)) {
    for (int64_t k = place / 32 * 32; k < place / 32 * 32 + 32; ++k) {
      element.error = std::max(element.error, 2 * kEpsilon * std::abs(in[0][k].value));
    }
  }
  return element;
}

Array update(const Node& node, const Operands& in) {
  Array values = in[0];
  std::vector<bool> written(values.size());
  for (int64_t p = 0; p < std::ssize(in[1]); ++p) {
    if (in.size() > 2 && in[2][p].error > 0) return Array(values.size(), kAnything);
    const int64_t place = in.size() > 2 ? locate_indexed(node, in[2][p], p) : locate(node.view, p);
    if (place < 0) continue;
    const Number either = {0, 1};
    values.at(place) =
        written.at(place) ? apply(Op::Select, node.type, either, values[place], in[1][p]) : in[1][p];
    written[place] = true;
  }
  return values;
}

class Evaluation {
 public:
  Evaluation(const Sources& sources, const Target& target) : sources_(sources), target_(target) {}

  void add(const Node& node) {
    if (node.kind == Kind::Source) return add_table(node);
    Operands in;
    for (const graph::NodePtr& input : node.inputs) in.add(value_of(*input));
    if (node.kind == Kind::Call) calls_[&node] = evaluate_call(node, in, target_);
    values_[&node] = compute(node, in);
  }

  const Array& value_of(const Node& node) const {
    if (node.kind != Kind::Source || values_.contains(&node)) return values_.at(&node);
    const auto found = sources_.find(node.memory);
    if (found == sources_.end())
      fail("the reference does not know a source of shape {}", to_string(node.shape));
    return found->second;
  }

 private:
  // An operation may bring constants of its own, which only the device knows.
  void add_table(const Node& node) {
    const graph::Memory& memory = *node.memory;
    if (sources_.contains(node.memory) || memory.type != DType::F32 || memory.buffer == nullptr) return;
    std::vector<std::byte> bytes(byte_size(memory.type, numel(memory.shape)));
    memory.backend->read(*memory.buffer, 0, bytes);
    values_[&node] = decode(memory.type, bytes);
  }

  Array compute(const Node& node, const Operands& in) const {
    const auto rows = [&](auto function) { return each_row(node, in, function); };
    using Rows = const std::vector<Row>&;
    switch (node.kind) {
      case Kind::Source:
        break;
      case Kind::Undefined:
        return Array(numel(node.shape), kAnything);
      case Kind::Constant:
        return Array(numel(node.shape),
                     bitcast({static_cast<double>(node.bits)}, DType::U32, held_type(node.type)));
      case Kind::Iota:
        return each_element(node, [](int64_t i) { return Number{static_cast<double>(i)}; });
      case Kind::View:
        return each_element(node, [&](int64_t i) { return in[0].at(locate(node.view, i)); });
      case Kind::After:
        return each_element(node, [&](int64_t i) { return in[0].at(i); });
      case Kind::Apply:
        return each_element(node, [&](int64_t i) { return apply_at(node, in, i); });
      case Kind::Gather:
        return each_element(node, [&](int64_t i) { return gather_at(node, in, i); });
      case Kind::Update:
        return update(node, in);
      case Kind::Product:
        return product(node, in);
      case Kind::Reduce:
        return rows([&](Rows x) { return Array{reduce(node.reduction, node.type, x[0])}; });
      case Kind::Round:
        return rows([&](Rows x) { return round_row(x[0], node.rounding); });
      case Kind::RmsNorm:
      case Kind::LayerNorm:
        return rows([&](Rows x) { return normalize(x[0], node.kind == Kind::LayerNorm, node.scalar); });
      case Kind::Softmax:
        return rows([](Rows x) { return softmax(x[0]); });
      case Kind::LogSoftmax:
        return rows([](Rows x) { return log_softmax(x[0]); });
      case Kind::Rope:
        return rows([&](Rows x) { return rope(x[0], x[1], x[2], node.adjacent); });
      case Kind::PagedWrite:
        return paged_write(node, in);
      case Kind::PagedAttention:
        return paged_attention(node, in, family_of(node, target_) == ProductStep::Family::Matmul);
      case Kind::Sample:
        return rows([](Rows x) { return Array{sample(x[0], x[1], x[2])}; });
      case Kind::Call:
        return calls_.at(&node).at(0);
      case Kind::CallResult:
        return calls_.at(node.inputs[0].get()).at(node.bits);
      case Kind::SampleLogProbability:
        return each_element(node, [&](int64_t row) { return log_probability(*node.inputs[0], row); });
    }
    fail("the reference cannot evaluate a node of kind {}", static_cast<int>(node.kind));
  }

  Number log_probability(const Node& sampled, int64_t row) const {
    const Number choice = value_of(sampled)[row];
    if (choice.error > 0) return kAnything;
    if (choice.value < 0) return {kNan};
    const Node& logits = *sampled.inputs[1];
    const int64_t columns = logits.shape.back();
    return log_softmax(
        Row(value_of(logits)).subspan(row * columns, columns))[static_cast<size_t>(choice.value)];
  }

  const Sources& sources_;
  const Target& target_;
  std::map<const Node*, Array> values_;
  std::map<const Node*, std::vector<Array>> calls_;
};

}  // namespace

Array decode(DType type, std::span<const std::byte> bytes) {
  switch (type) {
    case DType::I32:
      return decode_as<int32_t>(bytes);
    case DType::U32:
      return decode_as<uint32_t>(bytes);
    case DType::I8:
      return decode_as<int8_t>(bytes);
    case DType::U8:
    case DType::Bool:
      return decode_as<uint8_t>(bytes);
    case DType::I64:
      return decode_as<int64_t>(bytes);
    default:
      std::vector<float> values(bytes.size() / block_bytes(type) * block_size(type));
      dequantize(type, bytes, values);
      return decode_as<float>(std::as_bytes(std::span(values)));
  }
}

std::vector<Array> evaluate(std::span<const graph::NodePtr> roots, const Sources& sources,
                            const Target& target) {
  const std::vector<graph::NodePtr> rounded = insert_rounding(roots, target);
  Evaluation evaluation(sources, target);
  for (const Node* node : graph::topological_order(rounded)) evaluation.add(*node);
  std::vector<Array> results;
  results.reserve(rounded.size());
  for (const graph::NodePtr& root : rounded) results.push_back(evaluation.value_of(*root));
  return results;
}

}  // namespace rondo::reference
