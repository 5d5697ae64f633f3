#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>

#include "base/arithmetic.h"
#include "plan/paper_device.h"
#include "plan/reductions.h"
#include "rondo/sorting.h"
#include "support/error_of.h"
#include "tensor/inference.h"

namespace rondo {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Labels = std::vector<std::string>;

constexpr Target kGpu = {.quantized_matmul_rounding = Rounding::F16,
                         .half_matmul_rounding = Rounding::F16,
                         .bytes_per_second = 5e10,
                         .flops_per_second = 1e12,
                         .max_submission_seconds = 0.1};
constexpr Target kCpu = {.matmul_prologue = true, .quantized_matmul_rounding = Rounding::Int8};

// A step that runs alongside the one before it starts with "& ".
Labels labels_of(const Plan& plan) {
  Labels labels;
  for (const Step& step : plan.steps) labels.push_back((step.barrier ? "" : "& ") + step.label);
  return labels;
}

struct ModelOptions {
  int layers = 3;
  int64_t tokens = 1;
  int64_t context = 512;
  bool biases = false;
  bool head_norms = false;
  RopeLayout layout = RopeLayout::Halves;
  DType format = DType::Q4_K;
  DType other_format = DType::Q6_K;  // For values and the MLP's up projection.
  CacheType cache = CacheType::F16;
  int64_t longest_run = 0;
};

// A decoder's layers, written as a user would.
class Model {
 public:
  static constexpr int64_t kWidth = 2048;
  static constexpr int64_t kHead = 128;
  static constexpr int64_t kKvWidth = 512;

  Model(const PaperDevice& paper, const ModelOptions& options)
      : options_(options),
        input_(paper.state({options.tokens, kWidth})),
        angles_(paper.state({2, options.context, 1, kHead / 2})),
        places_{paper.state({1, options.context / 64}, DType::I32), paper.state({options.tokens}, DType::I32),
                paper.state({options.tokens}, DType::I32)} {
    const auto optional = [&](bool present, int64_t size) {
      return present ? paper.state({size}) : Tensor();
    };
    for (int i = 0; i < options.layers; ++i) {
      layers_.push_back(
          {paper.state({kWidth}), paper.state({kWidth}, DType::BF16), optional(options.head_norms, kHead),
           optional(options.head_norms, kHead), optional(options.biases, kWidth),
           optional(options.biases, kKvWidth), optional(options.biases, kKvWidth),
           paper.weights(options.format, kWidth, kWidth), paper.weights(options.format, kKvWidth, kWidth),
           paper.weights(options.other_format, kKvWidth, kWidth),
           paper.weights(options.format, kWidth, kWidth), paper.weights(options.format, 3 * kWidth, kWidth),
           paper.weights(options.other_format, 3 * kWidth, kWidth),
           paper.weights(options.format, kWidth, 3 * kWidth),
           CachePages::allocate(options.cache, options.context / 64, kKvWidth / kHead, kHead, paper.device)});
    }
  }

  Tensor operator()() const {
    const Shape heads = {options_.tokens, -1, kHead};
    const auto rotate = [&](const Tensor& x, const Tensor& norm) {
      return rope(norm.defined() ? rms_norm(x, norm) : x,
                  index_select(angles_.select(0, 0), 0, places_.positions),
                  index_select(angles_.select(0, 1), 0, places_.positions), options_.layout);
    };
    Tensor x = input_;
    for (const Layer& layer : layers_) {
      Tensor h = rms_norm(x, layer.attention_norm);
      const Tensor q = rotate(linear(h, layer.q, layer.q_bias).reshape(heads), layer.q_norm);
      const Tensor k = rotate(linear(h, layer.k, layer.k_bias).reshape(heads), layer.k_norm);
      paged_write(layer.cache, k, linear(h, layer.v, layer.v_bias).reshape(heads), places_);
      x = x +
          linear(paged_attention(q, layer.cache, places_, {0.1F}, options_.longest_run).flatten(1), layer.o);
      h = rms_norm(x, layer.mlp_norm);
      x = x + linear(silu(linear(h, layer.gate)) * linear(h, layer.up), layer.down);
    }
    return x;
  }

 private:
  struct Layer {
    Tensor attention_norm, mlp_norm, q_norm, k_norm, q_bias, k_bias, v_bias, q, k, v, o, gate, up, down;
    CachePages cache;
  };

  ModelOptions options_;
  Tensor input_, angles_;
  PagedTokens places_;
  std::vector<Layer> layers_;
};

Plan plan_model(const Target& target, const ModelOptions& options) {
  const PaperDevice paper(target);
  return paper.plan(Model(paper, options));
}

// The steps that one more layer adds.
Labels last_layer(const Target& target, ModelOptions options) {
  const Labels all = labels_of(plan_model(target, options));
  --options.layers;
  return {all.begin() + std::ssize(plan_model(target, options).steps), all.end()};
}

TEST(Decoder, OneTokenTakesFiveStepsALayer) {
  EXPECT_THAT(last_layer(kGpu, {.biases = true, .head_norms = true}),
              ElementsAre("rms_norm mul > matvec q4_k q6_k x3 > add",
                          "rms_norm mul rope > append > attention", "matvec q4_k > add",
                          "rms_norm mul > matvec q4_k q6_k x2 > sigmoid mul", "matvec q4_k > add"));
  for (int variant = 0; variant < 32; ++variant) {
    ModelOptions options{.biases = (variant & 1) != 0,
                         .head_norms = (variant & 2) != 0,
                         .layout = (variant & 4) != 0 ? RopeLayout::Adjacent : RopeLayout::Halves};
    if ((variant & 8) != 0) options.format = options.other_format = DType::F16;
    const Plan plan = plan_model((variant & 16) != 0 ? kCpu : kGpu, options);
    EXPECT_EQ(plan.steps.size(), 1 + 5 * options.layers) << describe(plan);  // One step gathers the angles.
    EXPECT_LT(plan.arena_bytes[0], 64 * kKiB) << "a cache was copied";
  }
}

TEST(Decoder, QuantizedCachesAndRunsOfTokensTakeFiveStepsToo) {
  for (const CacheType cache : {CacheType::F16, CacheType::Q8_0, CacheType::Q4_0, CacheType::TurboQuant}) {
    for (const int64_t tokens : {1, 4}) {
      const Plan plan = plan_model(
          kGpu,
          {.tokens = tokens, .context = 8192, .head_norms = true, .cache = cache, .longest_run = tokens});
      EXPECT_EQ(plan.steps.size(), 1 + 5 * 3) << describe(plan);
      EXPECT_LT(plan.arena_bytes[0], 256 * kKiB) << "a cache was copied";
    }
  }
}

TEST(Decoder, APromptIsQuantizedInPlaceBesideItsQueries) {
  const ModelOptions options{.tokens = 64, .context = 1 << 17, .head_norms = true, .cache = CacheType::Q4_0};
  EXPECT_THAT(last_layer(kGpu, options),
              ElementsAre("row rms_norm mul cast", "matmul q4_k q6_k x3", "row rms_norm mul rope",
                          "& rms_norm mul rope > quantize into cache", "& quantize into cache",
                          "attention q4_0 > cast", "matmul q4_k > add", "row rms_norm mul cast",
                          "matmul q4_k q6_k x2 > sigmoid mul cast", "matmul q4_k > add"));
  EXPECT_LT(plan_model(kGpu, options).arena_bytes[0], 8 * kMiB) << "a cache was copied";
}

TEST(Decoder, ManyTokensStoreHalvesForTheirProducts) {
  const ModelOptions options{.tokens = 64, .biases = true, .head_norms = true};
  EXPECT_THAT(last_layer(kGpu, options),
              ElementsAre("row rms_norm mul cast", "matmul q4_k q6_k x3 > add paged_write",
                          "row rms_norm mul rope paged_write", "& row rms_norm mul rope", "attention > cast",
                          "matmul q4_k > add", "row rms_norm mul cast",
                          "matmul q4_k q6_k x2 > sigmoid mul cast", "matmul q4_k > add"));
  const Plan plan = plan_model(kGpu, options);
  for (const Step& step : plan.steps) {
    const auto* product = std::get_if<ProductStep>(&step.work);
    if (product == nullptr) continue;
    EXPECT_EQ(product->rounding, Rounding::F16);
    ASSERT_EQ(product->before.code.size(), 1);
    const Access& load = product->before.loads[0];
    EXPECT_EQ(plan.buffers[load.buffer].type, DType::F16);
    EXPECT_EQ(load.view.strides, Shape{1});
  }
}

TEST(Decoder, AMatmulTakesTheNormWhereItHasAPrologue) {
  EXPECT_THAT(last_layer(kCpu, {.tokens = 64}),
              ElementsAre("rms_norm mul > matmul q4_k q6_k x3 > paged_write", "map rope paged_write",
                          "& map rope", "attention", "matmul q4_k > add",
                          "rms_norm mul > matmul q4_k q6_k x2 > sigmoid mul", "matmul q4_k > add"));
}

TEST(Decoder, BatchInvarianceGivesOneTokenThePrefillKernels) {
  const BatchInvariant guard;
  for (const Step& step : plan_model(kGpu, {}).steps) {
    if (const auto* product = std::get_if<ProductStep>(&step.work)) {
      EXPECT_EQ(product->family, ProductStep::Family::Matmul);
    } else if (const auto* attention = std::get_if<AttentionStep>(&step.work)) {
      EXPECT_EQ(attention->family, ProductStep::Family::Matmul);
    }
  }
}

TEST(Decoder, ScratchDoesNotGrowWithDepth) {
  EXPECT_LE(plan_model(kGpu, {.layers = 32, .tokens = 64}).arena_bytes[0],
            plan_model(kGpu, {.layers = 3, .tokens = 64}).arena_bytes[0] * 5 / 4);
}

TEST(Submissions, StayShortAtAnyContextLength) {
  for (const int64_t context : {512, 32 << 10, 1 << 20}) {
    for (const int64_t tokens : {1, 512}) {
      const Plan plan = plan_model(kGpu, {.layers = 8, .tokens = tokens, .context = context});
      int next_step = 0;
      int next_part = 0;
      for (const Submission& submission : plan.submissions) {
        ASSERT_EQ(submission.first_step, next_step);
        ASSERT_EQ(submission.part, next_part);
        double flops = 0;
        for (int i = submission.first_step; i < submission.end_step; ++i)
          flops += static_cast<double>(plan.steps[i].flops);
        EXPECT_LE(flops / submission.parts / kGpu.flops_per_second, submission.seconds);
        EXPECT_LE(submission.seconds, 0.1);
        next_part = (next_part + 1) % submission.parts;
        if (next_part == 0) next_step = submission.end_step;
      }
      EXPECT_EQ(next_step, std::ssize(plan.steps));
      // Attention alone, at 4 operations for each pair of a query element and a position.
      const double least_seconds =
          8.0 * 4 * static_cast<double>(tokens * Model::kWidth * context) / kGpu.flops_per_second;
      EXPECT_GE(static_cast<double>(plan.submissions.size()), least_seconds / 0.1);
    }
  }
}

TEST(Limits, LargeWeightsAndScratchAreSplit) {
  Target target = kGpu;
  target.max_buffer_bytes = 128 * kMiB;
  const PaperDevice paper(target);
  const Tensor head = paper.weights(DType::Q6_K, 100'000, 4096);  // 320 MiB.
  const Tensor token = paper.state({1}, DType::I32);
  const Plan decode = paper.plan([&] { return linear(index_select(head, 0, token), head); });
  EXPECT_THAT(labels_of(decode), ElementsAre("map gather sub", "add > matvec q6_k x3"));

  const Tensor x = paper.state({5000, 5000});  // 95 MiB.
  const Plan wide = paper.plan([&] { return matmul(matmul(x, x), matmul(x, x.transpose(0, 1))); });
  EXPECT_THAT(wide.arena_bytes, ElementsAre(100'000'000, 100'000'000));
  EXPECT_THAT(test::error_of([&] { paper.plan([&] {
                                     return roll(cat({x, x}), 1, 0).select(0, 0);
                                   }); }),
              HasSubstr("200000000 bytes exceeds the device's largest buffer"));
}

TEST(Limits, AWideSumRespectsTheOperandLimit) {
  const PaperDevice paper({.max_operands = 8});
  std::vector<Tensor> terms;
  for (int i = 0; i < 19; ++i) terms.push_back(paper.state({100}));
  const Plan plan = paper.plan([&] {
    Tensor total = terms[0];
    for (size_t i = 1; i < terms.size(); ++i) total = total + terms[i];
    return total;
  });
  EXPECT_EQ(plan.steps.size(), 3);
  for (const Step& step : plan.steps) EXPECT_EQ(std::get<MapStep>(step.work).expr.loads.size(), 7);
}

TEST(Rounding, Bf16IsRoundedOnlyWithinTheRangeOfF16) {
  const PaperDevice paper(kGpu);
  const Tensor x = paper.state({16, 3});
  const auto rounding = [&](uint16_t last) {
    const std::vector<uint16_t> bits = {0, 0x3F80, 0xBF80, 0, 0, last};
    const Tensor w = Tensor::from_weights(DType::BF16, {2, 3}, std::as_bytes(std::span(bits)), paper.device);
    return std::get<ProductStep>(paper.plan([&] { return linear(x, w); }).steps.back().work).rounding;
  };
  EXPECT_EQ(rounding(0xC77F), Rounding::F16);   // -65,280.
  EXPECT_EQ(rounding(0xC780), Rounding::None);  // -65,536.
}

class Fusion : public testing::Test {
 protected:
  template <typename Function>
  Labels steps(const Function& function) const {
    return labels_of(paper.plan(function));
  }

  const PaperDevice paper{kGpu};
  const Tensor x = paper.state({64, 256});
  const Tensor y = paper.state({64, 256});
};

TEST_F(Fusion, AResidualAddAndItsNormAreOneStep) {
  const Tensor weight = paper.state({256});
  const Plan plan = paper.plan([&] { return rms_norm(x.add_(y), weight); });
  ASSERT_THAT(labels_of(plan), ElementsAre("row add rms_norm mul"));
  EXPECT_EQ(std::get<RowStep>(plan.steps[0].work).expr.stores.size(), 2);
  EXPECT_TRUE(plan.arena_bytes.empty());
}

TEST_F(Fusion, ARowStepTakesTheWorkAroundItsReductions) {
  EXPECT_THAT(steps([&] { return layer_norm(x * y); }), ElementsAre("row mul layer_norm"));
  EXPECT_THAT(steps([&] { return sqrt(mean(x * x, 1)); }), ElementsAre("row mul sum div sqrt"));
  EXPECT_THAT(steps([&] { return argmax(x, 1); }), testing::SizeIs(1));
}

TEST_F(Fusion, ALongSumIsSharedOut) {
  const Tensor values = paper.state({1 << 24});
  const Plan plan = paper.plan([&] { return sum(values); });
  ASSERT_EQ(plan.steps.size(), 1);
  EXPECT_TRUE(planner::is_splittable(std::get<RowStep>(plan.steps[0].work).expr));
  EXPECT_EQ(steps([&] { return softmax(values); }).size(), 3);
}

TEST_F(Fusion, AStencilIsAMapAndACopy) {
  const auto blur = [](const Tensor& z) {
    return roll(z, 1, 0) + roll(z, -1, 0) + roll(z, 1, 1) + roll(z, -1, 1);
  };
  EXPECT_THAT(steps([&] {
                const Tensor both = x * y;
                x.add_(blur(x) - both);
                y.add_(blur(y) + both);
              }),
              ElementsAre(HasSubstr("gather"), "map copy"));
}

TEST_F(Fusion, StateIsUpdatedInPlaceAfterItsLastReader) {
  const Tensor w = paper.state({256, 256});
  const Plan plan = paper.plan([&] {
    const Tensor old = x.clone();
    x.add_(1);
    return linear(old, w);
  });
  EXPECT_THAT(labels_of(plan), ElementsAre("matmul f32", "map add"));
  EXPECT_TRUE(plan.arena_bytes.empty());
}

TEST_F(Fusion, CopyingOneRowToAnotherMovesOnlyThatRow) {
  const Tensor rows = paper.state({2}, DType::I32);
  const Plan plan =
      paper.plan([&] { x.index_copy_(0, rows.select(0, 0), index_select(x, 0, rows.select(0, 1))); });
  EXPECT_EQ(plan.steps.size(), 2);
  EXPECT_LE(plan.arena_bytes[0], 2 * 256 * 4);
}

TEST_F(Fusion, PartsOfAConcatenationNeedNoBarrier) {
  EXPECT_THAT(steps([&] {
                return cat({exp(x), y.slice(1, 0, 100)}, 1);
              }),
              ElementsAre("map exp", "& map copy"));
}

TEST_F(Fusion, AProductDoesNotWaitForASumOfTheWeightsThatItShares) {
  const Tensor logits = paper.state({1, 32});
  const Tensor input = paper.state({1, 256});
  const Tensor up = paper.state({4096, 256});
  const Tensor down = paper.state({256, 4096});
  const Labels labels = steps([&] {
    const Tensor best = topk(logits, 4).values;
    const Tensor weights = exp(best - best.slice(1, 0, 1));
    const Tensor hidden = linear(input * best.select(1, 0), up).reshape({4, 1024}) * weights.reshape({4, 1});
    return linear(hidden.reshape({1, 4096}), down) / sum(weights, 1, true);
  });
  EXPECT_THAT(labels,
              ElementsAre("topk", "row sub exp sum", "& mul > matvec f32 > sub exp mul", "matvec f32 > div"));
}

TEST_F(Fusion, ASamplingLoopEndsInOneMap) {
  const Tensor logits = paper.state({1, 1000});
  const Tensor seen = paper.state({1000}, DType::Bool);
  const Tensor settings = paper.state({1, 5});
  const Tensor token = paper.state({1}, DType::I32);
  const Tensor position = paper.state({1}, DType::I32);
  const Tensor ring = paper.state({16}, DType::I32);
  EXPECT_THAT(steps([&] {
                const Tensor choice = sample(where(seen, logits / 1.1, logits), logits, settings).choice;
                ring.index_copy_(0, position % 16, choice);
                seen.index_copy_(0, choice, true);
                token.copy_(choice);
                position.copy_(where(choice == 2, -1, position + 1));
              }),
              ElementsAre("div where > sample", testing::StartsWith("map")));
}

TEST_F(Fusion, EmptyTensorsReachNoStep) {
  const Tensor none = x.slice(0, 0, 0);
  const Plan plan = paper.plan([&] {
    return std::vector{softmax(none), linear(none, y), sum(none, 0), matmul(none.transpose(0, 1), none)};
  });
  EXPECT_THAT(labels_of(plan), ElementsAre("map fill", "& map fill"));
}

}  // namespace
}  // namespace rondo
