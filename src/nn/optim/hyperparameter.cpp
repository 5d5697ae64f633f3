#include "base/fail.h"
#include "nn/optim/persistent.h"
#include "rondo/autograd.h"
#include "rondo/ops.h"
#include "rondo/optim.h"

namespace rondo::optim {

Hyperparameter::Hyperparameter(double value, Form form) : value_(value), form_(form), nonzero_(value != 0) {}

Hyperparameter& Hyperparameter::operator=(const Operand& value) {
  if (value.is_number()) {
    if (is_tracing()) {
      fail(
          "a compiled function cannot set a hyperparameter to a number, since every replay would repeat that "
          "number; set it between calls, or assign a tensor");
    }
    if (value.number() == value_ && !device_writes_) return *this;
    value_ = value.number();
    if (held_.defined()) upload();
  } else {
    const Tensor& source = value.tensor();
    if (source.numel() != 1)
      fail("a hyperparameter is one number, but got shape {}", to_string(source.shape()));
    if (form_ == Form::Flag) fail("a flag of an optimiser cannot be a tensor");
    const NoGrad no_grad;
    const Tensor scalar = source.reshape({});
    held(source.device()).copy_(form_ == Form::Complement ? 1 - scalar.to(DType::F32) : scalar);
    device_writes_ = true;
  }
  nonzero_.set(value_ != 0 || device_writes_);
  return *this;
}

void Hyperparameter::upload() const {
  if (form_ == Form::Count) {
    held_.write<int32_t>({static_cast<int32_t>(value_)});
  } else {
    held_.write<float>({static_cast<float>(form_ == Form::Complement ? 1 - value_ : value_)});
  }
}

double Hyperparameter::value() const {
  if (!device_writes_) return value_;
  if (form_ == Form::Count) return held_.item<int32_t>();
  const double held = held_.item();
  return form_ == Form::Complement ? 1 - held : held;
}

Tensor Hyperparameter::held(const Device& device) const {
  if (!held_.defined() || held_.device() != device) {
    held_ = persistent_full({}, form_ == Form::Complement ? 1 - value() : value(),
                            form_ == Form::Count ? DType::I32 : DType::F32, device);
  }
  return held_;
}

Tensor Hyperparameter::tensor(const Device& device) const {
  return form_ == Form::Complement ? 1 - held(device) : held(device);
}

const Hyperparameter& ParamGroup::operator[](const std::string& name) const {
  const auto found = hyperparameters_.find(name);
  if (found == hyperparameters_.end()) fail("the parameter group has no hyperparameter '{}'", name);
  return found->second;
}

Hyperparameter& ParamGroup::operator[](const std::string& name) {
  return const_cast<Hyperparameter&>(std::as_const(*this)[name]);
}

Hyperparameter& ParamGroup::add(const std::string& name, double value) {
  return hyperparameters_.try_emplace(name, value).first->second;
}

}  // namespace rondo::optim
