#include "nn/training.h"
#include "rondo/autograd.h"
#include "rondo/nn.h"
#include "rondo/optim.h"

namespace rondo {
namespace {

using testing::ElementsAre;
using Modules = OnCpu;

struct TiedModel : nn::Layer {
  nn::Embedding& embedding = child("embedding", nn::Embedding(5, 3, -1));
  nn::Linear& head = child("head", nn::Linear(3, 5, false));
  Tensor& offsets = buffer("offsets", zeros({5}), false);
  Tensor& gain = parameter("gain", ones({}));

  TiedModel() { head.weight = embedding.weight; }
  Tensor forward(const Tensor& ids) const override { return head(embedding(ids)) * gain + offsets; }
};

TEST_F(Modules, ATiedWeightIsOneParameterAndTwoKeys) {
  const TiedModel model;
  EXPECT_EQ(model.parameters().size(), 2);
  EXPECT_EQ(model.buffers().size(), 1);
  EXPECT_THAT(layout_of(model.state_dict()),
              ElementsAre("gain[]", "embedding.weight[5, 3]", "head.weight[5, 3]"));
  EXPECT_EQ(model.embedding.weight.select(0, 4).to_vector(), Floats(3, 0));
  EXPECT_EQ(model.describe(),
            "TiedModel(offsets [5], gain []\n  (embedding): Embedding(weight [5, 3])\n  (head): "
            "Linear(weight [5, 3])\n)");

  model.to(DType::BF16);
  EXPECT_EQ(model.parameters().size(), 2);
  EXPECT_EQ(model.head.weight.dtype(), DType::BF16);
  EXPECT_TRUE(model.head.weight.requires_grad());
}

TEST_F(Modules, KeysAreThoseOfPyTorchAndPeft) {
  const nn::Sequential cnn(nn::Conv2d(2, 4, 3, {.groups = 2}), nn::BatchNorm2d(4), nn::ReLU(),
                           nn::MaxPool2d(2), nn::Flatten(), nn::Residual(nn::LayerNorm(16)));
  EXPECT_THAT(
      layout_of(cnn.state_dict()),
      ElementsAre("0.weight[4, 1, 3, 3]", "0.bias[4]", "1.weight[4]", "1.bias[4]", "1.running_mean[4]",
                  "1.running_var[4]", "1.num_batches_tracked[]", "5.module.weight[16]", "5.module.bias[16]"));
  EXPECT_EQ(cnn(randn({3, 2, 6, 6})).shape(), (Shape{3, 16}));

  const nn::LSTM lstm(3, 4, {.bias = false, .bidirectional = true, .proj_size = 2});
  EXPECT_THAT(layout_of(lstm.state_dict()),
              ElementsAre("weight_ih_l0[16, 3]", "weight_hh_l0[16, 2]", "weight_hr_l0[2, 4]",
                          "weight_ih_l0_reverse[16, 3]", "weight_hh_l0_reverse[16, 2]",
                          "weight_hr_l0_reverse[2, 4]"));
  EXPECT_THAT(
      layout_of(nn::LoRALinear(nn::Linear(3, 4, false), {.r = 2}).state_dict()),
      ElementsAre("base_layer.weight[4, 3]", "lora_A.default.weight[2, 3]", "lora_B.default.weight[4, 2]"));
}

TEST_F(Modules, LoadingReachesAProgramAndAMisfitChangesNothing) {
  const nn::Linear layer(2, 1);
  Program forward = compile([&](const Tensor& x) { return layer(x); });
  const Tensor x = tensor<float>({1, 2}, {1, 2});
  forward(x);
  layer.load_state_dict({{"weight", tensor<float>({3, 4}, {1, 2})}, {"bias", ones({1})}});
  EXPECT_EQ(forward(x).item(), 12);

  EXPECT_ERROR(layer.load_state_dict({{"weight", zeros({1, 2})}, {"bias", ones({2})}}),
               "'bias' is [2] in the state, but [1] in the module");
  const State other = {{"weight", zeros({1, 2})}, {"scale", ones({1})}};
  EXPECT_ERROR(layer.load_state_dict(other), "missing keys: [bias]; unexpected keys: [scale]");
  EXPECT_EQ(forward(x).item(), 12);
  EXPECT_THAT(layer.load_state_dict(other, false).missing_keys, ElementsAre("bias"));
  EXPECT_EQ(forward(x).item(), 1);
  EXPECT_EQ(forward.traces(), 1);
}

TEST_F(Modules, AProgramHasAPlanForEachMode) {
  const nn::BatchNorm1d norm(1, {.momentum = std::nullopt});
  nn::Sequential model(norm, nn::Dropout(1));
  Program forward = compile([&](const Tensor& x) { return model(x); });
  for (const float mean : {1, 3, 8}) {
    model.train();
    EXPECT_EQ(forward(tensor<float>({mean - 1, mean + 1}, {2, 1})).to_vector(), Floats(2, 0));
    model.eval();
    EXPECT_NE(forward(tensor<float>({20, 30}, {2, 1})).to_vector(), Floats(2, 0));
  }
  EXPECT_EQ(forward.traces(), 2);
  EXPECT_EQ(norm.num_batches_tracked.item<int64_t>(), 3);
  EXPECT_FLOAT_EQ(norm.running_mean.item(), 4);
}

TEST_F(Modules, HooksReplaceTheOutput) {
  nn::Identity layer;
  layer.register_forward_hook([](const Tensor& x, const Tensor& y) { return x + y; });
  EXPECT_EQ(nn::Sequential(layer, layer)(ones({})).item(), 4);
}

TEST_F(Modules, BadSizesAreRefused) {
  EXPECT_ERROR(nn::Conv2d(3, 4, 1, {.groups = 2}), "2 groups do not divide 3 and 4 channels");
  EXPECT_ERROR(nn::MultiheadAttention(10, 3), "3 heads do not divide a width of 10");
  EXPECT_ERROR(nn::Dropout(1.5), "must be from 0 to 1");
  EXPECT_ERROR(nn::GRU(2, 4, {.proj_size = 2}), "only an LSTM");
  EXPECT_ERROR(nn::BatchNorm2d(3)(ones({2, 3})), "BatchNorm2d: expected 4 axes, got [2, 3]");
}

}  // namespace
}  // namespace rondo
