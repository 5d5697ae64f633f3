// tokenizer_probe MODEL: lets tests/oracles/test_tokenizer.py drive a tokenizer.
//
// It first prints "BOS EOS WANTS_BOS;END_TOKENS". Each line of input is then a text, as pieces: 't' (trusted)
// or 'u', followed by hexadecimal bytes. The answer is "TOKENS;PROMPT_TOKENS;DECODED;FRAMED;PAIR;TYPES".
// DECODED is hexadecimal, and the last two are for the text paired with itself.

#include <fmt/core.h>

#include <iostream>
#include <sstream>

#include "base/files.h"
#include "io/gguf.h"
#include "rondo/error.h"
#include "text/tokenizer.h"

namespace rondo {
namespace {

std::vector<TextPiece> parse_pieces(const std::string& line) {
  std::vector<TextPiece> pieces;
  std::istringstream words(line);
  for (std::string word; words >> word;) {
    pieces.push_back({"", word[0] == 't'});
    for (size_t at = 1; at < word.size(); at += 2) {
      pieces.back().text += static_cast<char>(std::stoi(word.substr(at, 2), nullptr, 16));
    }
  }
  return pieces;
}

std::string list(std::span<const int32_t> tokens) {
  std::string text;
  for (const int32_t token : tokens) text += fmt::format("{} ", token);
  return text;
}

std::string hexadecimal(std::string_view bytes) {
  std::string text;
  for (const unsigned char byte : bytes) text += fmt::format("{:02x}", byte);
  return text;
}

void probe(const std::string& path) {
  const Tokenizer tokenizer =
      is_directory(path) ? Tokenizer::from_folder(path) : Tokenizer::from_gguf(io::Gguf(path));
  fmt::print("{} {} {:d};{}\n", tokenizer.bos().value_or(-1), tokenizer.eos().value_or(-1),
             tokenizer.wants_bos(), list(tokenizer.end_tokens()));
  for (std::string line; std::getline(std::cin, line);) {
    const std::vector<TextPiece> pieces = parse_pieces(line);
    const std::vector<int32_t> tokens = tokenizer.encode(pieces);
    const FramedTokens pair = tokenizer.frame(tokens, tokens);
    fmt::print("{};{};{};{};{};{}\n", list(tokens), list(tokenizer.encode_prompt(pieces)),
               hexadecimal(tokenizer.decode(tokens)), list(tokenizer.frame(tokens).tokens), list(pair.tokens),
               list(pair.types));
  }
}

}  // namespace
}  // namespace rondo

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  try {
    rondo::probe(argv[1]);
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
