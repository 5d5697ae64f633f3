#pragma once

#include <cstdint>
#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "base/stopwatch.h"
#include "server/openai/parameters.h"
#include "server/openai/service.h"

namespace rondo::server::openai {

struct Prompts {
  std::vector<std::vector<int32_t>> tokens;
  std::string parameter;      // That which held them.
  bool is_continued = false;  // The answer goes on from the prompt's text, and so keeps a leading space.
  const ReplyFormat* markers = nullptr;         // If set, the control tokens that it knows are spelled out.
  bool is_scored = false;                       // The prompt's tokens get log-probabilities too.
  std::unique_ptr<TokenConstraint> constraint;  // Null for free text.
  std::string constraint_parameter;             // That which asked for it.
};

struct Usage {
  int64_t prompt_tokens = 0, cached_tokens = 0;  // Each prompt counts once, whatever `n` is.
  int64_t completion_tokens = 0;
};

// The sequences of one request, as its connection's thread sees them. Choice i answers prompt i / n.
class Choices {
 public:
  // Returns once the engine has them all, so that a refusal can still have its HTTP status.
  Choices(Service& service, const ServedModel& model, const Prompts& prompts,
          const GenerationOptions& options, std::stop_token abandoned);
  // Cancels those that still run.
  ~Choices();
  Choices(const Choices&) = delete;
  Choices& operator=(const Choices&) = delete;

  bool have_ended() const { return running_ == 0; }
  // Waits for events. Throws if a sequence failed or the client has left.
  std::vector<ChoiceEvent> next();
  const Usage& usage() const { return usage_; }

 private:
  SequenceRequest request_for(size_t choice, const Prompts& prompts, const GenerationOptions& options) const;
  void note_end(size_t choice, const SequenceEnd& end);

  Service& service_;
  const ServedModel& model_;
  std::stop_token abandoned_;
  Stopwatch clock_;
  size_t n_, running_;
  Scheduler::Ticket ticket_;
  std::shared_ptr<Mailbox> mailbox_ = std::make_shared<Mailbox>();
  Usage usage_;
};

}  // namespace rondo::server::openai
