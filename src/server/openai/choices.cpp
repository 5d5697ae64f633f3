#include "server/openai/choices.h"

#include <fmt/core.h>

#include <deque>
#include <utility>

#include "server/openai/errors.h"
#include "text/stop_strings.h"

namespace rondo::server::openai {
namespace {

// The scheduler's side of one choice. It looks for stop strings there, so that a match frees the slot at
// once.
class ChoiceSender {
 public:
  ChoiceSender(Service& service, const ServedModel& model, std::shared_ptr<Mailbox> mailbox, size_t choice,
               const Prompts& prompts, const std::vector<std::string>& stops)
      : service_(service),
        model_(model),
        mailbox_(std::move(mailbox)),
        choice_(choice),
        tokenizer_(model.text().tokenizer),
        markers_(prompts.markers),
        detokenizer_(tokenizer_, {.continuation = prompts.is_continued, .control_tokens = true}),
        stops_(stops) {}

  bool send(const DrawnToken& token) {
    ++tokens_;
    const bool is_shown =
        !tokenizer_.is_control(token.token) || (markers_ != nullptr && markers_->is_marker(token.token));
    withheld_.push_back({token, decoded_bytes_});
    ChoiceEvent event = release(is_shown ? detokenizer_.push(token.token) : "");
    event.has_drawn = true;
    service_.courier.deliver(mailbox_, std::move(event));
    return !stops_.stopped();
  }

  void send_scored(const DrawnToken& token) {
    service_.courier.deliver(mailbox_, {.choice = choice_, .prompt_token = token});
  }

  void finish(SequenceEnd end) {
    ChoiceEvent event = release(detokenizer_.finish());
    if (stops_.stopped()) {
      end.reason = FinishReason::Stop;
    } else {
      event.text += stops_.finish();
      for (Withheld& withheld : withheld_) event.tokens.push_back(std::move(withheld.token));
    }
    Metrics& metrics = service_.metrics;
    metrics.count(Counter::GeneratedTokens, model_, tokens_);
    metrics.count(Counter::DraftedTokens, model_, end.drafted_tokens);
    metrics.count(Counter::AcceptedDrafts, model_, end.accepted_drafts);
    if (end.reason == FinishReason::Cancelled) metrics.count(Counter::Cancellations, model_);
    event.end = std::move(end);
    service_.courier.deliver(mailbox_, std::move(event));
  }

 private:
  struct Withheld {
    DrawnToken token;
    size_t start = 0;  // In the decoded text.
  };

  // A token waits with its text, or its log-probability would give away a stop string.
  ChoiceEvent release(const std::string& decoded) {
    ChoiceEvent event = {.choice = choice_, .text = stops_.push(decoded)};
    decoded_bytes_ += decoded.size();
    released_bytes_ += event.text.size();
    for (; !withheld_.empty() && withheld_.front().start < released_bytes_; withheld_.pop_front())
      event.tokens.push_back(std::move(withheld_.front().token));
    return event;
  }

  Service& service_;
  const ServedModel& model_;
  std::shared_ptr<Mailbox> mailbox_;
  size_t choice_;
  const Tokenizer& tokenizer_;
  const ReplyFormat* markers_;
  Detokenizer detokenizer_;
  StopStrings stops_;
  std::deque<Withheld> withheld_;
  size_t decoded_bytes_ = 0, released_bytes_ = 0;
  int64_t tokens_ = 0;
};

// A grammar that fails on the way is the request's fault. Clients would answer a 500 by sending it again.
class BlamedConstraint : public TokenConstraint {
 public:
  BlamedConstraint(const TokenConstraint& constraint, std::string parameter)
      : constraint_(constraint.clone()), parameter_(std::move(parameter)) {}

  std::span<const uint32_t> allowed() override {
    return blaming(parameter_, [&] { return constraint_->allowed(); });
  }
  bool allows(int32_t token) override {
    return blaming(parameter_, [&] { return constraint_->allows(token); });
  }
  void accept(int32_t token) override {
    blaming(parameter_, [&] { constraint_->accept(token); });
  }
  std::unique_ptr<TokenConstraint> clone() const override {
    return std::make_unique<BlamedConstraint>(*constraint_, parameter_);
  }

 private:
  std::unique_ptr<TokenConstraint> constraint_;
  std::string parameter_;
};

void check_prompt_lengths(const Prompts& prompts, const Resident& resident) {
  const bool shares_context = resident.model().kind() == ModelKind::Decoder;
  for (const std::vector<int32_t>& prompt : prompts.tokens) {
    if (std::ssize(prompt) + (shares_context ? 1 : 0) <= resident.context()) continue;
    // Agents look for the words "maximum context length", and then shorten the conversation.
    throw ApiError(400,
                   fmt::format("this model's maximum context length is {} tokens{}, but the prompt has {}",
                               resident.context(), shares_context ? ", answer included" : "", prompt.size()),
                   prompts.parameter, "context_length_exceeded");
  }
}

}  // namespace

Choices::Choices(Service& service, const ServedModel& model, const Prompts& prompts,
                 const GenerationOptions& options, std::stop_token abandoned)
    : service_(service),
      model_(model),
      abandoned_(std::move(abandoned)),
      n_(options.n),
      running_(prompts.tokens.size() * n_),
      ticket_(service.scheduler.admit(static_cast<int64_t>(running_))) {
  std::vector<SequenceRequest> requests;
  for (size_t choice = 0; choice < running_; ++choice)
    requests.push_back(request_for(choice, prompts, options));
  try {
    service.scheduler.call(model, abandoned_, [&](Resident& resident) {
      check_prompt_lengths(prompts, resident);
      for (size_t choice = 0; choice < running_; ++choice) {
        requests[choice].prompt = prompts.tokens[choice / n_];  // Copied only once it is known to fit.
        blaming("", [&] { resident.submit(model, std::move(requests[choice])); });
      }
    });
  } catch (...) {
    mailbox_->closed = true;
    throw;
  }
  for (const std::vector<int32_t>& prompt : prompts.tokens) usage_.prompt_tokens += std::ssize(prompt);
  service.metrics.count(Counter::Requests, model);
  service.metrics.count(Counter::PromptTokens, model, usage_.prompt_tokens);
}

Choices::~Choices() { mailbox_->closed = true; }

SequenceRequest Choices::request_for(size_t choice, const Prompts& prompts,
                                     const GenerationOptions& options) const {
  const auto sender =
      std::make_shared<ChoiceSender>(service_, model_, mailbox_, choice, prompts, options.stop);
  SequenceRequest request;
  request.sampling = options.sampling;
  if (request.sampling.seed) *request.sampling.seed += choice % n_;
  request.max_tokens = options.max_tokens;
  request.end_tokens = options.end_tokens;
  request.top_logprobs = options.top_logprobs.value_or(0);
  if (prompts.constraint)
    request.constraint =
        std::make_unique<BlamedConstraint>(*prompts.constraint, prompts.constraint_parameter);
  request.speculate = service_.options.speculate;
  request.reuse_prefix = options.cache_prompt;
  request.on_token = [sender](const DrawnToken& token) { return sender->send(token); };
  if (prompts.is_scored)
    request.on_prompt_token = [sender](const DrawnToken& token) { sender->send_scored(token); };
  request.cancelled = [mailbox = mailbox_, abandoned = abandoned_] {
    return mailbox->closed || abandoned.stop_requested();
  };
  request.on_end = [sender](const SequenceEnd& end) { sender->finish(end); };
  return request;
}

std::vector<ChoiceEvent> Choices::next() {
  std::vector<ChoiceEvent> events = mailbox_->collect();
  for (const ChoiceEvent& event : events) {
    if (event.has_drawn && usage_.completion_tokens++ == 0)
      service_.metrics.observe(Latency::FirstToken, model_, clock_.seconds());
    if (event.end) note_end(event.choice, *event.end);
  }
  return events;
}

void Choices::note_end(size_t choice, const SequenceEnd& end) {
  if (end.error) std::rethrow_exception(end.error);
  if (end.reason == FinishReason::Cancelled) throw client_left();
  if (choice % n_ == 0) usage_.cached_tokens += end.cached_tokens;
  if (--running_ > 0) return;
  ticket_.reset();  // Before the client can know, and send its next request.
  service_.metrics.count(Counter::CachedTokens, model_, usage_.cached_tokens);
  service_.metrics.observe(Latency::Request, model_, clock_.seconds());
}

}  // namespace rondo::server::openai
