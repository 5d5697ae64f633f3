#pragma once

#include <gtest/gtest.h>

#include <bit>
#include <random>
#include <span>
#include <string>
#include <vector>

#include "cpu/backend.h"
#include "cpu/instruction_sets.h"
#include "plan/plan.h"

namespace rondo::cpu {

// Builds an expression, one instruction to a call.
struct ExprBuilder {
  Expr expr;

  ExprBuilder(int64_t rows, int64_t columns) : expr{rows, columns} {}

  Access dense(BufferId buffer) const { return {buffer, {{expr.rows * expr.columns}, {1}}}; }

  ValueId emit(const Instruction& instruction) {
    expr.code.push_back(instruction);
    return static_cast<ValueId>(expr.code.size()) - 1;
  }
  ValueId load(const Access& access, DType type = DType::F32) {
    expr.loads.push_back(access);
    return emit(
        {.kind = Instruction::Kind::Load, .type = type, .slot = static_cast<int>(expr.loads.size()) - 1});
  }
  ValueId load(BufferId buffer, DType type = DType::F32) { return load(dense(buffer), type); }
  ValueId input(int slot) { return emit({.kind = Instruction::Kind::Input, .slot = slot}); }
  ValueId apply(Op op, ValueId a, ValueId b = kNone, DType type = DType::F32) {
    return emit({.kind = Instruction::Kind::Apply, .type = type, .op = op, .arguments = {a, b, kNone}});
  }
  ValueId reduce(Reduction reduction, ValueId a) {
    return emit({.kind = Instruction::Kind::Reduce, .reduction = reduction, .arguments = {a, kNone, kNone}});
  }
  Expr store(BufferId buffer, ValueId value) {
    expr.stores.push_back({dense(buffer), value});
    return expr;
  }
  Expr result(ValueId value) {
    expr.results.push_back(value);
    return expr;
  }
};

// Runs single steps, on three threads, with each instruction set of this processor.
class EverySet : public testing::TestWithParam<const Routines*> {
 protected:
  EverySet();

  template <typename T>
  BufferId upload(DType type, const std::vector<T>& values) {
    const auto bytes = std::as_bytes(std::span(values));
    const auto buffer = backend_->allocate(std::ssize(bytes));
    backend_->write(*buffer, 0, bytes);
    return bind({type, {std::ssize(values)}}, buffer);
  }
  BufferId upload(const std::vector<float>& values) { return upload(DType::F32, values); }
  BufferId zeros(int64_t count, DType type = DType::F32) { return upload(type, std::vector<float>(count)); }

  template <typename T = float>
  std::vector<T> download(BufferId buffer) {
    std::vector<T> values(plan_.buffers[buffer].shape[0]);
    backend_->read(*bindings_[buffer].buffer, 0, std::as_writable_bytes(std::span(values)));
    return values;
  }

  // A random matrix of a float type or a weight format, and what it decodes to.
  struct Weights {
    BufferId buffer;
    std::vector<float> values;
  };
  Weights random_weights(DType type, int64_t rows, int64_t columns);
  std::vector<float> random_normal(int64_t count);

  static Expr loading(BufferId buffer, int64_t rows, int64_t columns, DType type = DType::F32);
  static Expr storing(BufferId buffer, int64_t rows, int64_t columns);
  void run(const decltype(Step::work)& work);

  std::mt19937 random_;

 private:
  BufferId bind(const PlanBuffer& described, const std::shared_ptr<Buffer>& buffer);

  std::shared_ptr<Backend> backend_ = make_backend(*GetParam());
  Plan plan_;
  std::vector<Binding> bindings_;
};

}  // namespace rondo::cpu
