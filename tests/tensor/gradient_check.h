#pragma once

#include <cmath>
#include <functional>
#include <random>
#include <vector>

#include "rondo/autograd.h"
#include "tensor/on_cpu.h"

namespace rondo {

using Tensors = std::vector<Tensor>;

class Gradients : public OnCpu {
 protected:
  using Function = std::function<Tensor(const Tensors&)>;

  static Tensor leaf(const Floats& values) { return tensor(values, {std::ssize(values)}).requires_grad_(); }

  // Between 0.5 and 1.5.
  Tensor random(const Shape& shape) {
    Floats values(numel(shape));
    for (float& value : values) value = 0.5F + static_cast<float>(engine_() % 1024) / 1024;
    return tensor(values, shape);
  }

  static void expect_near(const Tensor& actual, const Tensor& expected, float tolerance = 1e-5F) {
    ASSERT_EQ(actual.shape(), expected.shape());
    EXPECT_THAT(actual.to_vector(), testing::Pointwise(testing::FloatNear(tolerance), expected.to_vector()));
  }

  // Compares the first and second derivatives with central differences, along a random direction of each
  // input.
  void check(const Function& function, const std::vector<Shape>& shapes) {
    Tensors inputs, directions;
    for (const Shape& shape : shapes) {
      inputs.push_back(random(shape).requires_grad_());
      directions.push_back(random(shape) - 1);
    }
    const Tensor weights = random(function(inputs).shape()) - 0.75;
    // The square gives even a linear function a second derivative, which passes through its rule's own rules.
    const auto loss = [&](const Tensors& at) {
      const Tensor y = function(at);
      return sum(weights * (y + 0.25 * y * y));
    };
    const auto slope = [&](const Tensors& at) {
      const Tensors gradients = grad({loss(at)}, at, {.create_graph = true});
      Tensor total = zeros({});
      for (size_t i = 0; i < at.size(); ++i) total = total + sum(gradients[i] * directions[i]);
      return total;
    };
    compare("first", loss, inputs);
    compare("second", slope, inputs);
  }

 private:
  void compare(const char* order, const Function& scalar, const Tensors& inputs) {
    constexpr float kStep = 1.0F / 128;
    const Tensors gradients = grad({scalar(inputs)}, inputs);
    for (size_t i = 0; i < inputs.size(); ++i) {
      ASSERT_EQ(gradients[i].shape(), inputs[i].shape());
      const Tensor direction = random(inputs[i].shape()) - 1;
      const auto moved = [&](float distance) {
        Tensors at = inputs;
        at[i] = (inputs[i].detach() + distance * direction).requires_grad_();
        return scalar(at).detach();
      };
      const Tensor difference = (moved(kStep) - moved(-kStep)) / (2 * kStep);
      const Tensor terms = gradients[i] * direction;
      const Floats found = stack({sum(terms), difference, sum(abs(terms))}).to_vector();
      EXPECT_NEAR(found[0], found[1], 1e-3 * (1 + found[2])) << order << " derivative, input " << i;
    }
  }

  std::mt19937 engine_;
};

}  // namespace rondo
