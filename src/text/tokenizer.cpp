#include "text/tokenizer.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/fail.h"
#include "text/end_markers.h"
#include "text/tokenizer_parts.h"
#include "text/utf8.h"

namespace rondo {
namespace {

// Cuts the added tokens out of `input`, and calls between(text, whether it begins the input) for the rest.
template <typename Between>
void split(const MarkedText& input, const AddedTokens& added, std::vector<int32_t>& tokens,
           const Between& between) {
  for (size_t at = 0; at < input.text.size();) {
    const std::optional<AddedTokens::Match> match = added.find(input, at);
    MarkedText before;
    before.append(input, at, match ? match->begin : input.text.size());
    between(std::move(before), at == 0);
    if (!match) break;
    tokens.push_back(match->id);
    at = match->end;
  }
}

FramedTokens fill_frame(std::span<const FramePart> parts, std::span<const int32_t> first,
                        std::span<const int32_t> second) {
  FramedTokens framed;
  for (const FramePart& part : parts) {
    std::span<const int32_t> tokens(&part.token, 1);
    if (part.token < 0) tokens = part.token == FramePart::kFirstText ? first : second;
    framed.tokens.insert(framed.tokens.end(), tokens.begin(), tokens.end());
    framed.types.resize(framed.tokens.size(), part.type);
  }
  return framed;
}

}  // namespace

struct Tokenizer::State : TokenizerParts {
  explicit State(TokenizerParts parts) : TokenizerParts(std::move(parts)) {
    find_end_tokens();
    index_added_tokens();
    tabulate_bytes();
  }

  void find_end_tokens() {
    if (eos) end_tokens.push_back(*eos);
    // In gpt-oss's format, <|end|> closes each message of a turn, such as the reasoning.
    const bool has_messages = vocabulary().find("<|return|>") && vocabulary().find("<|call|>");
    for (const AddedToken& token : added_tokens) {
      if (has_messages && token.content == "<|end|>") continue;
      if (std::ranges::count(kEndMarkers, token.content) > 0) end_tokens.push_back(token.id);
    }
    std::ranges::sort(end_tokens);
    end_tokens.erase(std::unique(end_tokens.begin(), end_tokens.end()), end_tokens.end());
  }

  void index_added_tokens() {
    std::vector<AddedToken> raw;
    std::vector<AddedToken> normalized;
    for (AddedToken& token : added_tokens) {
      utf8::require_valid(token.content, "an added token");
      // Some files leave these unmarked, and a user's text must not be able to end a turn.
      token.control |= token.id == bos || std::ranges::binary_search(end_tokens, token.id);
      if (token.control) vocabulary().set_kind(token.id, TokenKind::Control);
      if (token.normalized) {
        MarkedText content;
        content.append(token.content, true);
        token.content = normalizer(std::move(content)).text;
      }
      (token.normalized ? normalized : raw).push_back(token);
    }
    raw_tokens = AddedTokens(std::move(raw));
    normalized_tokens = AddedTokens(std::move(normalized));
  }

  void tabulate_bytes() {
    std::ranges::sort(added_tokens, {}, &AddedToken::id);
    token_bytes.reserve(vocabulary().size(), vocabulary().spelled_bytes());
    std::string bytes;
    for (int32_t token = 0; token < vocabulary().size(); ++token) {
      bytes.clear();
      append_bytes(bytes, token);
      token_bytes.push_back(bytes);
    }
  }

  void append_bytes(std::string& bytes, int32_t token) const {
    switch (vocabulary().kind(token)) {
      case TokenKind::Normal:
        append_unspelled(bytes, vocabulary().spelling(token), spelling);
        break;
      case TokenKind::Byte:
        bytes += ByteTokens::byte_of(vocabulary().spelling(token));
        break;
      case TokenKind::Added:
        // Its normalised content, which may hold the space before it.
        append_added(bytes, std::ranges::lower_bound(added_tokens, token, {}, &AddedToken::id)->content);
        break;
      case TokenKind::Control:
        bytes += vocabulary().spelling(token);
        break;
      case TokenKind::Unused:
        break;
    }
  }

  void append_added(std::string& bytes, std::string_view content) const {
    if (spelling == Spelling::ByteLevel) {
      bytes += content;
    } else {
      append_unspelled(bytes, content, spelling);
    }
  }

  std::vector<int32_t> encode(const MarkedText& input) const {
    return std::visit([&](const auto& kind) { return encode_with(kind, input); }, model);
  }

  template <typename Model>
  std::vector<int32_t> encode_with(const Model& words, const MarkedText& input) const {
    std::vector<int32_t> tokens;
    typename Model::Scratch scratch;
    std::string spelled;
    const PreTokenizer::Sink encode_word = [&](std::string_view word) {
      if (spelling == Spelling::ByteLevel) {
        spelled.clear();
        append_byte_level(spelled, word);
        word = spelled;
      }
      words.encode(word, tokens, scratch);
    };
    split(input, raw_tokens, tokens, [&](MarkedText raw, bool first) {
      split(normalizer(std::move(raw)), normalized_tokens, tokens, [&](const MarkedText& plain, bool begins) {
        pre_tokenizer(plain.text, first && begins, encode_word);
      });
    });
    return tokens;
  }

  std::vector<int32_t> with_bos(std::vector<int32_t> tokens) const {
    if (wants_bos && bos && (tokens.empty() || tokens[0] != *bos)) tokens.insert(tokens.begin(), *bos);
    return tokens;
  }

  AddedTokens raw_tokens;
  AddedTokens normalized_tokens;
  StringTable token_bytes;
};

Tokenizer::Tokenizer(TokenizerParts parts) : state_(std::make_shared<const State>(std::move(parts))) {}

std::vector<int32_t> Tokenizer::encode(std::string_view text) const {
  const TextPiece piece{std::string(text), true};
  return encode(std::span(&piece, 1));
}

std::vector<int32_t> Tokenizer::encode(std::span<const TextPiece> pieces) const {
  MarkedText input;
  for (const TextPiece& piece : pieces) {
    utf8::require_valid(piece.text, "the text");
    input.append(piece.text, piece.trusted);
  }
  return state_->encode(input);
}

std::vector<int32_t> Tokenizer::encode_prompt(std::string_view text) const {
  return state_->with_bos(encode(text));
}

std::vector<int32_t> Tokenizer::encode_prompt(std::span<const TextPiece> pieces) const {
  return state_->with_bos(encode(pieces));
}

FramedTokens Tokenizer::frame(std::span<const int32_t> text) const {
  return fill_frame(state_->framing.single, text, {});
}

FramedTokens Tokenizer::frame(std::span<const int32_t> first, std::span<const int32_t> second) const {
  return fill_frame(state_->framing.pair, first, second);
}

std::string Tokenizer::decode(std::span<const int32_t> tokens) const {
  Detokenizer stream(*this, {.control_tokens = true});
  std::string text;
  for (const int32_t token : tokens) text += stream.push(token);
  return text += stream.finish();
}

int32_t Tokenizer::size() const { return state_->vocabulary().size(); }

std::string_view Tokenizer::bytes(int32_t token) const {
  if (token < 0) fail("token id {} is negative", token);
  return token < size() ? state_->token_bytes[token] : "";
}

std::optional<int32_t> Tokenizer::find(std::string_view spelling) const {
  return state_->vocabulary().find(spelling);
}

bool Tokenizer::is_control(int32_t token) const {
  return state_->vocabulary().contains(token) && state_->vocabulary().kind(token) == TokenKind::Control;
}

std::optional<int32_t> Tokenizer::bos() const { return state_->bos; }

std::optional<int32_t> Tokenizer::eos() const { return state_->eos; }

bool Tokenizer::wants_bos() const { return state_->wants_bos && state_->bos; }

std::span<const int32_t> Tokenizer::end_tokens() const { return state_->end_tokens; }

bool Tokenizer::ends_turn(int32_t token) const { return std::ranges::binary_search(end_tokens(), token); }

Detokenizer::Detokenizer(Tokenizer tokenizer, DetokenizerOptions options)
    : tokenizer_(std::move(tokenizer)),
      control_tokens_(options.control_tokens),
      drop_space_(tokenizer_.state_->strips_leading_space && !options.continuation) {}

std::string Detokenizer::push(int32_t token) {
  std::string_view bytes = tokenizer_.bytes(token);
  if (bytes.empty() || (!control_tokens_ && tokenizer_.is_control(token))) return {};
  if (std::exchange(drop_space_, false) && bytes.starts_with(' ')) bytes.remove_prefix(1);
  pending_ += bytes;
  std::string text;
  pending_.erase(0, utf8::append_lossy(text, pending_, true));
  return text;
}

std::string Detokenizer::finish() {
  std::string text;
  pending_.erase(0, utf8::append_lossy(text, pending_, false));
  return text;
}

}  // namespace rondo
