#pragma once

#include <cstdint>
#include <vector>

namespace rondo {

// One place in what an encoder reads, such as "[CLS] first [SEP] second [SEP]".
struct FramePart {
  static constexpr int32_t kFirstText = -1, kSecondText = -2;

  int32_t token;     // An id, or one of the above.
  int32_t type = 0;  // The segment that BERT is told it belongs to.
};

struct Framing {
  std::vector<FramePart> single = {{FramePart::kFirstText}};
  std::vector<FramePart> pair = {{FramePart::kFirstText}, {FramePart::kSecondText, 1}};

  static Framing bert(int32_t cls, int32_t sep) {
    return {{{cls}, {FramePart::kFirstText}, {sep}},
            {{cls}, {FramePart::kFirstText}, {sep}, {FramePart::kSecondText, 1}, {sep, 1}}};
  }
  static Framing roberta(int32_t cls, int32_t sep) {
    return {{{cls}, {FramePart::kFirstText}, {sep}},
            {{cls}, {FramePart::kFirstText}, {sep}, {sep}, {FramePart::kSecondText}, {sep}}};
  }
  static Framing t5(int32_t eos) {
    return {{{FramePart::kFirstText}, {eos}},
            {{FramePart::kFirstText}, {eos}, {FramePart::kSecondText}, {eos}}};
  }
};

}  // namespace rondo
