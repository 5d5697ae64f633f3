#pragma once

#include <string>
#include <string_view>

namespace rondo {

// How a vocabulary writes text down.
enum class Spelling {
  ByteLevel,      // Each byte is a printable character, so a space is Ġ.
  SentencePiece,  // Characters are themselves, but a space is ▁.
  WordPiece,      // A token begins a word, unless it begins with ##.
};

constexpr std::string_view kMetaspace = "▁";

void append_byte_level(std::string& spelling, std::string_view bytes);

// Appends the bytes that `spelling` stands for.
void append_unspelled(std::string& bytes, std::string_view spelling, Spelling scheme);

}  // namespace rondo
