#include "devices/device_test.h"

namespace rondo::test {
namespace {

ON_EVERY_DEVICE(Indexing, false);

TEST_P(Indexing, LoadsThroughViews) {
  check(
      {"five views of one shape", {random_.normal({6, 6, 12}), random_.normal({13, 7, 25}, F16)}, [](In in) {
         const Tensor& x = in[0];
         return Tensors{x.transpose(0, 1) + x.flip(2) * x.select(0, 3) - x.slice(2, 5, 6) +
                        in[1].slice(0, 1, 13, 2).slice(1, 1, 7).slice(2, 1, 25, 2)};
       }});
  check({"six axes", {random_.normal({2, 3, 4, 5, 3, 2})}, [](In in) {
           return Tensors{in[0].permute({5, 3, 1, 4, 2, 0}).flip(1).contiguous()};
         }});
  check({"a reshape that no view fits", {random_.normal({10, 21})}, [](In in) {
           return Tensors{
               exp(in[0].transpose(0, 1).reshape({6, 35}).transpose(0, 1).flatten().slice(0, 3, 200))};
         }});
  for (const int64_t start : {1, 2, 4}) {
    sweep({fmt::format("rows of whole vectors, from offset {}", start),
           {random_.normal({9, 72})},
           [=](In in) { return Tensors{in[0].slice(1, start, start + 64) * 2}; }});
  }
}

TEST_P(Indexing, JoinsPadsAndRolls) {
  check({"cat, pad and roll", {random_.normal({5, 7}), random_.normal({5, 2})}, [](In in) {
           return Tensors{roll(pad(cat({in[0], in[1] * 2}, 1), 0, 1, 2, -1.5), 4, 1)};
         }});
}

// Several threads then share a word, which a device without narrow stores must not tear.
TEST_P(Indexing, NarrowStoresLeaveTheirNeighbours) {
  for (const DType type : {F16, U8}) {
    check({std::string(name(type)),
           {random_.integers({37, 67}, type, 0, 100), random_.integers({33, 35}, I32, 101, 200)},
           [](In in) {
             in[0].slice(0, 1, 36).slice(1, 1, 67, 2).copy_(in[1].transpose(0, 1));
             in[0].select(0, 36).slice(0, 2, 65).fill_(7);
             return Tensors{};
           }});
  }
}

TEST_P(Indexing, MutationSparesEarlierReaders) {
  check({"in place", {random_.normal({70, 70})}, [](In in) {
           const Tensor before = in[0] * 2;
           in[0].add_(in[0].transpose(0, 1));
           in[0].slice(0, 1, 70).copy_(in[0].slice(0, 0, 69));
           return Tensors{before + in[0]};
         }});
}

TEST_P(Indexing, GathersGiveZeroOutsideTheAxis) {
  check({"index_select and gather",
         {random_.normal({11, 36}), random_.integers({4, 5}, I64, -2, 12),
          random_.integers({11, 9}, I32, -2, 37)},
         [](In in) {
           return Tensors{index_select(in[0], 0, in[1]) + 1, gather(in[0], 1, in[2])};
         }});
  sweep({"an index from a gather",
         {random_.normal({3, 50}, BF16), random_.integers({20}, I32, 0, 49),
          random_.integers({77}, I32, 0, 19)},
         [](In in) { return Tensors{index_select(in[0], 1, index_select(in[1], 0, in[2]))}; }});
  sweep({"indices that overflow when scaled",
         {random_.normal({4, 8}), values(I32, {4}, {2147483647, -2147483648.0, 1 << 29, 3})},
         [](In in) { return Tensors{index_select(in[0], 0, in[1])}; }});
}

TEST_P(Indexing, ScattersSkipWhatIsOutsideTheAxis) {
  for (const DType type : {F32, F16, U8}) {
    const Case test_case = {
        std::string(name(type)),
        {random_.integers({40, 9}, type, 0, 99), random_.integers({6, 9}, type, 100, 200),
         values(I32, {6}, {39, -1, 0, 40, 17, 1 << 30}), random_.integers({40, 1}, I64, -1, 9)},
        [](In in) {
          in[0].index_copy_(0, in[2], in[1]);
          in[0].scatter_(1, in[3], 222);
          return Tensors{};
        }};
    type == F32 ? check(test_case) : sweep(test_case);
  }
}

TEST_P(Indexing, LooksUpRowsInEveryWeightFormat) {
  for (const DType type : {F16, BF16, Q4_0, Q4_1, Q5_0, Q5_1, Q8_0, Q4_K, Q5_K, Q6_K}) {
    const Case test_case = {std::string(name(type)),
                            {random_.weights(type, 19, block_size(type) == 256 ? 768 : 160),
                             values(I32, {6}, {18, 0, 7, 7, -1, 19})},
                            [](In in) { return Tensors{index_select(in[0], 0, in[1])}; }};
    type == Q6_K ? check(test_case) : share(test_case);
  }
  Case together = {"the rarer formats", {values(I32, {6}, {18, 0, 7, 7, -1, 19})}, [](In in) {
                     Tensors rows;
                     for (size_t i = 1; i < in.size(); ++i) rows.push_back(index_select(in[i], 0, in[0]));
                     return rows;
                   }};
  for (const DType type : {Q2_K, Q3_K, IQ4_NL, IQ4_XS, MXFP4, TQ1_0, TQ2_0})
    together.inputs.push_back(random_.weights(type, 19, 768));
  share(together);
}

}  // namespace
}  // namespace rondo::test
