// Large views whose neighbours lie close together, which the CPU reads by shuffles.
#include "devices/device_test.h"

namespace rondo::test {
namespace {

ON_EVERY_DEVICE(CloseViews, false);

TEST_P(CloseViews, StridesRepeatsAndFlips) {
  if (is_software()) GTEST_SKIP() << "a GPU has no other path for these";
  for (const DType type : {F32, U8, BF16}) {
    const Input values =
        type == U8 ? random_.integers({131, 26, 38}, U8, 0, 255) : random_.normal({131, 26, 38}, type);
    sweep({std::string(name(type)), {values}, [type](In in) {
             const Tensor repeated = in[0].unsqueeze(2).unsqueeze(4).expand({-1, -1, 2, -1, 3});
             return Tensors{in[0].slice(1, 1, 26, 2).slice(2, 1, 38, 2).clone(), in[0].flip(2).clone(),
                            in[0].slice(2, 37, 38).expand({-1, -1, 5}).clone(),
                            in[0].slice(2, 2, 38, 3).clone(),
                            repeated + arange(6, type, in[0].device()).reshape({2, 1, 3})};
           }});
  }
}

}  // namespace
}  // namespace rondo::test
