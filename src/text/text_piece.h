#pragma once

#include <string>

namespace rondo {

// Part of a prompt. Control tokens such as <|im_end|> are recognised only in trusted text, which is what a
// template wrote. In what a user wrote, they stay text.
struct TextPiece {
  std::string text;
  bool trusted = false;

  bool operator==(const TextPiece&) const = default;
};

}  // namespace rondo
