#include "rondo/fft.h"

#include <complex>
#include <numbers>

#include "devices/device_test.h"
#include "plan/backend.h"

namespace rondo::test {
namespace {

// These kernels use no optional feature, so a software renderer runs them only at the least limits.
class Fourier : public DeviceTest {
  void SetUp() override {
    DeviceTest::SetUp();
    if (IsSkipped() || HasFatalFailure() || !is_software()) return;
    if (GetParam().limits != gpu::VulkanLimits::Minimum) GTEST_SKIP() << "it runs at the least limits";
  }
};
INSTANTIATE_TEST_SUITE_P(, Fourier, testing::ValuesIn(test_devices(false)),
                         testing::PrintToStringParamName());

TEST_P(Fourier, TransformsRowsOfEveryRadix) {
  // 840 has four of the radices, and 6 and 16 the others.
  for (const int64_t length : {840, 6, 16, 1, 2, 3, 5, 7, 8, 49, 64, 81, 100, 768, 2048, 4096}) {
    if (is_software() && length != 840 && length != 6) continue;
    for (const auto transform : {fft, ifft}) {
      sweep({fmt::format("{} of {}", transform == fft ? "fft" : "ifft", length),
             {random_.normal({length < 200 ? 131 : 2, length, 2})},
             [=](In in) { return Tensors{transform(in[0], {}, -1, FftNorm::Ortho)}; }});
    }
  }
}

TEST_P(Fourier, TransformsRealRows) {
  for (const int64_t length : {64, 2, 4, 6, 30, 360, 4096}) {
    if (is_software() && length != 64) continue;
    const int64_t rows = length < 200 ? 67 : 2;
    check({fmt::format("rfft of {}", length), {random_.normal({rows, length})}, [](In in) {
             return Tensors{rfft(in[0])};
           }});
    check({fmt::format("irfft of {}", length), {random_.normal({rows, length / 2 + 1, 2})}, [](In in) {
             return Tensors{irfft(in[0])};
           }});
  }
}

TEST_P(Fourier, TransformsColumnsWithWorkOnBothSides) {
  for (const Shape& shape : {Shape{3, 24, 21, 2}, Shape{1, 512, 3, 2}, Shape{2, 5, 64, 2}}) {
    if (is_software() && shape[1] != 24) continue;
    sweep({to_string(shape), {random_.normal(shape, F16), random_.normal({shape[1], 1, 1})}, [](In in) {
             return Tensors{fft(in[0] * in[1], {}, 1) + in[1]};
           }});
  }
}

// The reference follows the graph, so it cannot tell whether several passes add up to a Fourier transform.
// This compares some terms with the definition.
void expect_spectrum(const std::vector<float>& signal, const std::vector<float>& spectrum, int64_t length,
                     int64_t inner, bool real, Random& random) {
  const int64_t terms = real ? length / 2 + 1 : length;
  const int64_t outer = std::ssize(spectrum) / (2 * terms * inner);
  // The signal is normal, and f32 keeps seven digits of a term's typical size.
  const double tolerance = 2e-6 * std::sqrt(static_cast<double>(length));
  for (int sample = 0; sample < 12; ++sample) {
    const int64_t k = sample == 0 ? 0 : sample == 1 ? terms - 1 : random.between(0, terms - 1);
    const int64_t o = random.between(0, outer - 1), c = random.between(0, inner - 1);
    std::complex<double> expected;
    for (int64_t j = 0; j < length; ++j) {
      const int64_t at = (o * length + j) * inner + c;
      const double turns = static_cast<double>(j * k % length) / static_cast<double>(length);
      expected += std::polar(1.0, -2 * std::numbers::pi * turns) *
                  (real ? std::complex<double>(signal[at])
                        : std::complex<double>(signal[2 * at], signal[2 * at + 1]));
    }
    const int64_t at = 2 * ((o * terms + k) * inner + c);
    EXPECT_LE(std::abs(std::complex<double>(spectrum[at], spectrum[at + 1]) - expected), tolerance)
        << "term " << k;
  }
}

TEST_P(Fourier, TransformsAnyLengthAndBack) {
  struct Size {
    int64_t length, inner;
    bool real;
    int64_t longest_pass = 0;  // If not the device's own.
  };
  const Target own = device().backend().target();
  for (const auto& [length, inner, real, longest_pass] :
       {Size{17, 2, false, 32}, Size{11, 1, false}, Size{11, 3, false}, Size{1009, 1, false},
        Size{8192, 1, false}, Size{44100, 1, false}, Size{10007, 1, false}, Size{1000, 3, false, 64},
        Size{1, 1, true}, Size{9, 1, true}, Size{13, 2, true}, Size{26, 1, true}, Size{60, 3, true},
        Size{48000, 1, true}}) {
    if (is_software() && length != 17) continue;
    SCOPED_TRACE(fmt::format("{} {} by {}", real ? "real" : "complex", length, inner));
    Target target = own;
    if (longest_pass > 0) target.max_fft_length = longest_pass;
    retarget(target);
    const Tensor x = upload(random_.normal(real ? Shape{2, length, inner} : Shape{2, length, inner, 2}));
    const Tensor spectrum = real ? rfft(x, {}, 1) : fft(x, {}, 1);
    const std::vector<float> signal = x.to_vector();
    expect_spectrum(signal, spectrum.to_vector(), length, inner, real, random_);

    const std::vector<float> again = (real ? irfft(spectrum, length, 1) : ifft(spectrum, {}, 1)).to_vector();
    ASSERT_EQ(again.size(), signal.size());
    float largest = 0;
    for (size_t i = 0; i < signal.size(); ++i) {
      if (!(std::abs(again[i] - signal[i]) <= largest)) largest = std::abs(again[i] - signal[i]);
      if (std::isnan(largest)) break;
    }
    EXPECT_LE(largest, 3e-6);
  }
}

}  // namespace
}  // namespace rondo::test
