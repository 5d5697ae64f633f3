#include "base/fail.h"
#include "tensor/access.h"
#include "tensor/autograd/differentiable.h"
#include "tensor/autograd/pieces.h"
#include "tensor/autograd/record.h"

namespace rondo {
namespace {

thread_local std::optional<DType> autocast_mode;

// Whether x is a leaf that requires a gradient, or a view of one.
bool is_parameter(const Tensor& x) {
  const autograd::Record* record = autograd::edge_of(x).record.get();
  while (record != nullptr && record->kind == autograd::Record::Kind::View)
    record = record->inputs[0].record.get();
  return record != nullptr && record->kind == autograd::Record::Kind::Leaf;
}

}  // namespace

std::optional<DType> autocast_type() { return autocast_mode; }

void set_autocast_type(std::optional<DType> type) {
  if (type && type != DType::F16 && type != DType::BF16)
    fail("autocast: the type is {}, but must be f16 or bf16", name(*type));
  autocast_mode = type;
}

Tensor autocast(const Tensor& x) {
  if (!autocast_mode || !x.defined() || !is_float(x.dtype()) || x.dtype() == *autocast_mode) return x;
  Storage& storage = TensorAccess::storage(x);
  if (storage.is_packed()) return x;
  const DType type = *autocast_mode;
  const bool parameter = is_parameter(x);
  const auto convert = [&] {
    const View& view = TensorAccess::impl(x).view;
    if (x.numel() != numel(storage.shape()) || autograd::overlaps_itself(view)) return x.to(type);
    // All of the storage is converted, so a transposed matrix stays a view.
    auto converted =
        parameter ? storage.converted(type) : Storage::lazy(x.device(), graph::cast(storage.value(), type));
    return TensorAccess::wrap(std::make_shared<TensorImpl>(TensorImpl{std::move(converted), view}));
  };
  Tensor y = differentiable("autocast", {x}, Saves::Nothing, convert, pass_gradient);
  // A parameter's gradient is not rounded on its way back.
  if (parameter && y.requires_grad()) slot_of(autograd::edge_of(y)).gradient_type = x.dtype();
  return y;
}

}  // namespace rondo
