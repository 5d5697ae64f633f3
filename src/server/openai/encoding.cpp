#include "server/openai/encoding.h"

#include <fmt/core.h>

#include "base/stopwatch.h"
#include "server/openai/errors.h"

namespace rondo::server::openai {
namespace {

FramedTexts frame_texts(Service& service, const Request& request, const ServedModel& model,
                        const EncoderWork& work) {
  const TextFramer& framer = model.text().framer.value();
  const auto turn = service.turn_to_tokenize(request);
  if (request.abandoned.stop_requested()) throw client_left();
  return blaming(work.parameter, [&] {
    try {
      return work.tokenize(framer);
    } catch (const TextTooLong& error) {
      throw ApiError(400, error.what(), std::string(work.parameter), "context_length_exceeded");
    }
  });
}

}  // namespace

Embeddings run_encoder(Service& service, const Request& request, const ServedModel& model,
                       const EncoderWork& work) {
  const Stopwatch clock;
  const Scheduler::Ticket ticket = service.scheduler.admit(1);
  const FramedTexts texts = frame_texts(service, request, model, work);
  Embeddings results;
  service.scheduler.call(model, request.abandoned, [&](Resident& resident) {
    work.check_model(resident.encoder());
    bool texts_are_valid = false;
    const auto before_batch = [&] {
      texts_are_valid = true;
      if (request.abandoned.stop_requested()) throw client_left();
      resident.pause();
    };
    try {
      results = resident.encoder().run(texts, {.before_batch = before_batch});
    } catch (const Error&) {
      if (texts_are_valid) throw;
      blaming(work.parameter, [] { throw; });
    }
  });
  service.metrics.count(Counter::Requests, model);
  service.metrics.count(Counter::PromptTokens, model, results.tokens);
  service.metrics.observe(Latency::Request, model, clock.seconds());
  return results;
}

std::string encoder_usage_json(const Embeddings& results) {
  return fmt::format(R"({{"prompt_tokens":{0},"total_tokens":{0},"truncated_texts":{1}}})", results.tokens,
                     results.truncated);
}

}  // namespace rondo::server::openai
