#include "rondo/module.h"

#include <cxxabi.h>
#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <set>

#include "base/fail.h"
#include "rondo/autograd.h"
#include "rondo/ops.h"

namespace rondo::nn {
namespace {

std::vector<Tensor> without_names(const Module::Named<Tensor>& named) {
  std::vector<Tensor> tensors;
  tensors.reserve(named.size());
  for (const auto& [name, tensor] : named) tensors.push_back(tensor);
  return tensors;
}

std::string class_name(const Module& module) {
  const std::unique_ptr<char, void (*)(void*)> demangled(
      abi::__cxa_demangle(typeid(module).name(), nullptr, nullptr, nullptr), std::free);
  std::string name = demangled ? demangled.get() : "Module";
  name = name.substr(0, name.find('<'));
  return name.substr(name.rfind(':') + 1);
}

}  // namespace

void Module::check_name(const std::string& name) const {
  if (name.empty() || name.find('.') != std::string::npos)
    fail("a module's member cannot be named '{}': a name is not empty, and has no dot", name);
  if (std::ranges::count(members_, name, &Member::name) > 0 ||
      std::ranges::any_of(children_, [&](const auto& named) { return named.first == name; })) {
    fail("the module already has a member named '{}'", name);
  }
}

void Module::add_child(std::string name, std::shared_ptr<Module> module) {
  check_name(name);
  children_.emplace_back(std::move(name), std::move(module));
}

Tensor& Module::add_member(std::string name, Role role, Tensor value) {
  check_name(name);
  members_.push_back({std::move(name), role, std::make_shared<Tensor>(std::move(value))});
  return *members_.back().tensor;
}

Tensor& Module::parameter(std::string name, Tensor value) {
  if (value.defined() && !value.requires_grad()) value.requires_grad_();
  return add_member(std::move(name), Role::Parameter, std::move(value));
}

Tensor& Module::buffer(std::string name, Tensor value, bool persistent) {
  return add_member(std::move(name), persistent ? Role::Buffer : Role::Scratch, std::move(value));
}

std::vector<Module::Member> Module::members() const {
  std::vector<Member> all;
  for (const bool parameters : {true, false}) {
    for (const Member& member : members_) {
      if (member.tensor->defined() && (member.role == Role::Parameter) == parameters) all.push_back(member);
    }
  }
  for (const auto& [name, module] : children_) {
    for (const Member& member : module->members())
      all.push_back({name + "." + member.name, member.role, member.tensor});
  }
  return all;
}

Module::Named<Tensor> Module::distinct(bool parameters) const {
  Named<Tensor> named;
  std::set<const void*> seen;
  for (const Member& member : members()) {
    if ((member.role == Role::Parameter) == parameters && seen.insert(member.tensor->identity()).second)
      named.emplace_back(member.name, *member.tensor);
  }
  return named;
}

Module::Named<Tensor> Module::named_parameters() const { return distinct(true); }
Module::Named<Tensor> Module::named_buffers() const { return distinct(false); }
std::vector<Tensor> Module::parameters() const { return without_names(named_parameters()); }
std::vector<Tensor> Module::buffers() const { return without_names(named_buffers()); }

void Module::apply(const std::function<void(Module&)>& function) {
  for (const auto& [name, module] : children_) module->apply(function);
  function(*this);
}

void Module::train(bool training) {
  apply([&](Module& module) { module.training_.set(training); });
}

void Module::requires_grad_(bool required) const {
  for (const Tensor& tensor : parameters()) tensor.requires_grad_(required);
}

void Module::zero_grad() const {
  for (const Tensor& tensor : parameters()) tensor.set_grad({});
}

void Module::to(const Device& device) const {
  for (const Member& member : members()) {
    if (member.tensor->device() != device) member.tensor->set_data(member.tensor->detach().to(device));
  }
}

void Module::to(DType type) const {
  if (!is_float(type)) fail("to: a module can take only a float type, but got {}", name(type));
  for (const Member& member : members()) {
    const Tensor& x = *member.tensor;
    if (is_float(x.dtype()) && x.dtype() != type) x.set_data(x.detach().to(type));
  }
}

State Module::state_dict() const {
  State state = State::dict();
  for (const Member& member : members()) {
    if (member.role != Role::Scratch) state.set(member.name, member.tensor->detach());
  }
  return state;
}

Module::Unmatched Module::load_state_dict(const State& state, bool strict) const {
  const State own = state_dict();
  Unmatched unmatched;
  for (const State::Key& key : state.keys()) {
    if (own.find(key) == nullptr) unmatched.unexpected_keys.push_back(to_string(key));
  }
  for (const State::Key& key : own.keys()) {
    const State* saved = state.find(key);
    if (saved == nullptr) {
      unmatched.missing_keys.push_back(to_string(key));
    } else if (saved->kind() != State::Kind::Tensor) {
      fail("load_state_dict: '{}' is not a tensor", to_string(key));
    } else if (saved->tensor().shape() != own[key].tensor().shape()) {
      fail("load_state_dict: '{}' is {} in the state, but {} in the module", to_string(key),
           to_string(saved->tensor().shape()), to_string(own[key].tensor().shape()));
    }
  }
  if (strict && !(unmatched.missing_keys.empty() && unmatched.unexpected_keys.empty())) {
    fail("load_state_dict: missing keys: [{}]; unexpected keys: [{}]",
         fmt::join(unmatched.missing_keys, ", "), fmt::join(unmatched.unexpected_keys, ", "));
  }

  const NoGrad no_grad;
  for (const State::Key& key : own.keys()) {
    const Tensor& target = own[key].tensor();
    if (const State* saved = state.find(key)) target.copy_(saved->tensor().to(target.device()));
  }
  return unmatched;
}

std::string Module::describe() const {
  std::vector<std::string> shapes;
  for (const Member& member : members_) {
    if (member.tensor->defined()) shapes.push_back(member.name + " " + to_string(member.tensor->shape()));
  }
  std::string text = fmt::format("{}({}", class_name(*this), fmt::join(shapes, ", "));
  for (const auto& [name, module] : children_) {
    text += "\n  (" + name + "): ";
    for (const char c : module->describe()) text += c == '\n' ? "\n  " : std::string(1, c);
  }
  return text + (children_.empty() ? ")" : "\n)");
}

Tensor Layer::operator()(const Tensor& x) const {
  Tensor y = forward(x);
  for (const Hook& hook : *hooks_) y = hook(x, y);
  return y;
}

Tensor Sequential::forward(const Tensor& x) const {
  Tensor y = x;
  for (size_t i = 0; i < size(); ++i) y = (*this)[i](y);
  return y;
}

Tensor Residual::forward(const Tensor& x) const { return x + inner(x); }

}  // namespace rondo::nn
