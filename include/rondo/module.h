#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "rondo/mode.h"
#include "rondo/state.h"
#include "rondo/tensor.h"

namespace rondo::nn {

// A tree of named parameters, buffers and modules. A member is declared and named in one line:
//
//   struct Mlp : nn::Layer {
//     nn::Linear& hidden = child("hidden", nn::Linear(784, 256));
//     Tensor& scale = parameter("scale", ones({256}));
//     Tensor forward(const Tensor& x) const override { return relu(hidden(x)) * scale; }
//   };
//
// Copies of a module share its members, as copies of a Tensor share its storage. To tie two weights, assign
// one to the other.
class Module {
 public:
  template <typename T>
  using Named = std::vector<std::pair<std::string, T>>;

  Module() = default;
  Module(const Module&) = default;
  Module& operator=(const Module&) = delete;
  virtual ~Module() = default;

  // Of the whole tree. A tied tensor is listed once, and an undefined one not at all.
  std::vector<Tensor> parameters() const;
  std::vector<Tensor> buffers() const;
  Named<Tensor> named_parameters() const;
  Named<Tensor> named_buffers() const;
  const Named<std::shared_ptr<Module>>& named_children() const { return children_; }
  // Visits each module of the tree, children first.
  void apply(const std::function<void(Module&)>& function);

  // A compiled function has a plan for each mode that it meets.
  bool is_training() const { return training_.get() != 0; }
  void train(bool training = true);
  void eval() { train(false); }

  void requires_grad_(bool required = true) const;
  void zero_grad() const;

  // These give the tensors new storage, so call them before the first step. Only floats change type.
  void to(const Device& device) const;
  void to(DType type) const;

  // The parameters and persistent buffers by name. They are the module's own, not copies.
  State state_dict() const;

  struct Unmatched {
    std::vector<std::string> missing_keys, unexpected_keys;
  };
  // Copies into the existing tensors, so programs and optimisers see the values. Throws, and changes nothing,
  // for a wrong shape, or for any unmatched key if `strict`.
  Unmatched load_state_dict(const State& state, bool strict = true) const;

  // The tree, with the shape of each tensor.
  std::string describe() const;

 protected:
  // Each returns a place that lives as long as any copy of the module. A tensor may be left undefined.
  Tensor& parameter(std::string name, Tensor value = {});
  Tensor& buffer(std::string name, Tensor value = {}, bool persistent = true);
  template <std::derived_from<Module> M>
  M& child(std::string name, M module) {
    auto owned = std::make_shared<M>(std::move(module));
    add_child(std::move(name), owned);
    return *owned;
  }

 private:
  enum class Role : uint8_t { Parameter, Buffer, Scratch };
  struct Member {
    std::string name;
    Role role;
    std::shared_ptr<Tensor> tensor;  // Shared, so that every copy of the module sees an assignment.
  };

  void check_name(const std::string& name) const;
  void add_child(std::string name, std::shared_ptr<Module> module);
  Tensor& add_member(std::string name, Role role, Tensor value);
  // The tree's defined tensors, under their full names.
  std::vector<Member> members() const;
  Named<Tensor> distinct(bool parameters) const;

  std::vector<Member> members_;
  Named<std::shared_ptr<Module>> children_;
  Mode training_{1};
};

// A module from one tensor to one.
class Layer : public Module {
 public:
  // Given the input and the output, it returns the output to use.
  using Hook = std::function<Tensor(const Tensor& input, const Tensor& output)>;

  virtual Tensor forward(const Tensor& x) const = 0;
  Tensor operator()(const Tensor& x) const;  // forward, then the hooks.

  // A program runs the hooks that were there when it was traced.
  void register_forward_hook(Hook hook) { hooks_->push_back(std::move(hook)); }
  void clear_forward_hooks() { hooks_->clear(); }

 private:
  std::shared_ptr<std::vector<Hook>> hooks_ = std::make_shared<std::vector<Hook>>();
};

// A function as a layer.
class Lambda : public Layer {
 public:
  explicit Lambda(std::function<Tensor(const Tensor&)> function) : function_(std::move(function)) {}
  Tensor forward(const Tensor& x) const override { return function_(x); }

 private:
  std::function<Tensor(const Tensor&)> function_;
};

// Modules named "0", "1" and so on. M may be a base of their types.
template <typename M = Module, typename Base = Module>
class ModuleList : public Base {
 public:
  template <std::derived_from<M> Derived>
  Derived& push_back(Derived module) {
    return this->child(std::to_string(size()), std::move(module));
  }

  size_t size() const { return this->named_children().size(); }
  M& operator[](size_t i) const { return static_cast<M&>(*this->named_children().at(i).second); }
};

// Layers, each given the result of the one before.
class Sequential : public ModuleList<Layer, Layer> {
 public:
  template <std::derived_from<Layer>... Layers>
  explicit Sequential(Layers... layers) {
    (push_back(std::move(layers)), ...);
  }

  Tensor forward(const Tensor& x) const override;
};

// x + module(x).
class Residual : public Layer {
 public:
  template <std::derived_from<Layer> L>
  explicit Residual(L layer) : inner(child("module", std::move(layer))) {}

  Tensor forward(const Tensor& x) const override;

  Layer& inner;
};

// Each fills its tensor in place, without recording, and returns it. A weight is [out, in, taps...].
namespace init {

enum class Fan : uint8_t { In, Out };

// For "linear", "conv1d", "conv2d", "sigmoid", "tanh", "relu", "leaky_relu" or "selu".
double calculate_gain(std::string_view nonlinearity, double negative_slope = 0.01);

Tensor constant_(const Tensor& x, double value);
Tensor eye_(const Tensor& x);
Tensor uniform_(const Tensor& x, double low = 0, double high = 1);
Tensor normal_(const Tensor& x, double mean = 0, double std = 1);
Tensor trunc_normal_(const Tensor& x, double mean = 0, double std = 1, double low = -2, double high = 2);
Tensor xavier_uniform_(const Tensor& weight, double gain = 1);
Tensor xavier_normal_(const Tensor& weight, double gain = 1);
Tensor kaiming_uniform_(const Tensor& weight, double negative_slope = 0, Fan mode = Fan::In,
                        std::string_view nonlinearity = "leaky_relu");
Tensor kaiming_normal_(const Tensor& weight, double negative_slope = 0, Fan mode = Fan::In,
                       std::string_view nonlinearity = "leaky_relu");
Tensor orthogonal_(const Tensor& weight, double gain = 1);  // Computed on the host.

}  // namespace init
}  // namespace rondo::nn
