#include "text/gguf_names.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/fail.h"
#include "text/pre_tokenizer.h"

namespace rondo {
namespace {

constexpr std::string_view kLlama3Pattern =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*)"
    R"(|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kQwen2Pattern =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*)"
    R"(|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kTekkenPattern =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
    R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*)"
    R"(|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kQwen35Pattern =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*)"
    R"(|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kGpt4oPattern =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+(?i:'s|'t|'re|'ve|'m|'ll|'d)?)"
    R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*(?i:'s|'t|'re|'ve|'m|'ll|'d)?)"
    R"(|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kDeepSeek3Pattern =
    R"([!-/:-@\[-`{-~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+| ?[\p{P}\p{S}]+[\r\n]*)"
    R"(|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kChineseAndKanaPattern = R"([\x{4E00}-\x{9FA5}\x{3040}-\x{30FF}]+)";

constexpr auto kFamilies = std::to_array<GgufFamily>({
    {.names = {"gpt-2", "phi-2", "roberta-bpe"}, .patterns = {kGpt2Pattern}},
    {.names = {"smollm", "starcoder", "refact"}, .patterns = {R"(\p{N})", kGpt2Pattern}},
    {.names = {"llama-bpe", "llama3", "llama-v3", "lfm2"},
     .patterns = {kLlama3Pattern},
     .ignore_merges = true,
     .wants_bos = true},
    {.names = {"smaug-bpe", "dbrx"}, .patterns = {kLlama3Pattern}},
    {.names = {"qwen2", "deepseek-r1-qwen"}, .patterns = {kQwen2Pattern}, .nfc = true},
    {.names = {"qwen35"}, .patterns = {kQwen35Pattern}, .nfc = true},
    {.names = {"tekken"}, .patterns = {kTekkenPattern}, .ignore_merges = true, .wants_bos = true},
    {.names = {"gpt-4o"}, .patterns = {kGpt4oPattern}},
    {.names = {"deepseek-v3"}, .patterns = {R"(\p{N}{1,3})", kChineseAndKanaPattern, kDeepSeek3Pattern}},
});

}  // namespace

const GgufFamily& gguf_family(std::string_view name) {
  std::vector<std::string_view> supported;
  for (const GgufFamily& known : kFamilies) {
    for (const std::string_view other : known.names) {
      if (other.empty()) continue;
      if (other == name) return known;
      supported.push_back(other);
    }
  }
  fail("the pre-tokenizer '{}' (tokenizer.ggml.pre) is not supported; these are: {}", name,
       fmt::join(supported, ", "));
}

std::optional<std::string_view> gguf_name_of(const GgufSplitting& splitting) {
  std::optional<std::string_view> name;
  int best = -1;
  for (const GgufFamily& known : kFamilies) {
    const auto* end = std::ranges::find(known.patterns, std::string_view());
    const int likeness = (known.nfc == splitting.nfc) + (known.ignore_merges == splitting.ignore_merges);
    if (likeness > best &&
        std::equal(known.patterns.begin(), end, splitting.patterns.begin(), splitting.patterns.end())) {
      name = known.names[0];
      best = likeness;
    }
  }
  return name;
}

}  // namespace rondo
