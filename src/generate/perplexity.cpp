#include "generate/perplexity.h"

#include <cmath>

#include "base/fail.h"

namespace rondo {

Perplexity measure_perplexity(LanguageModel& model, std::string_view text,
                              const std::function<void(const Perplexity&)>& progress) {
  const int64_t context = model.engine().context();
  if (context < 3) fail("perplexity needs a context of at least 3 tokens, not {}", context);

  const Tokenizer& tokenizer = model.tokenizer();
  const std::vector<TextPiece> pieces = {{.text = std::string(text), .trusted = false}};
  std::vector<int32_t> tokens = tokenizer.encode_prompt(pieces);
  Perplexity result = {.total_chunks = std::ssize(tokens) / context};
  if (result.total_chunks == 0) {
    fail("the text has {} tokens, but perplexity needs at least one context of {}", tokens.size(), context);
  }

  double log_likelihood = 0;
  while (result.chunks < result.total_chunks) {
    const std::span chunk = std::span(tokens).subspan(result.chunks * context, context);
    if (tokenizer.wants_bos()) chunk.front() = tokens.front();
    for (const float logprob : model.engine().score(chunk, context / 2 + 1)) {
      log_likelihood += logprob;
      ++result.tokens;
    }
    ++result.chunks;
    result.value = std::exp(-log_likelihood / static_cast<double>(result.tokens));
    if (progress) progress(result);
  }
  return result;
}

}  // namespace rondo
