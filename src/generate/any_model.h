#pragma once

#include <string>
#include <variant>

#include "generate/language_model.h"
#include "generate/text_encoder.h"

namespace rondo {

// Whichever kind of model a user names.
class AnyModel {
 public:
  // `name` is a GGUF file, a folder or a hub name, which is downloaded if need be.
  AnyModel(const std::string& name, const LoadOptions& options);

  bool generates() const { return std::holds_alternative<LanguageModel>(model_); }
  const Device& device() const;
  // The most tokens in a request, or in one text.
  int64_t context() const;

  // Each throws for the other kind.
  LanguageModel& generator();
  TextEncoder& encoder();

 private:
  std::variant<LanguageModel, TextEncoder> model_;
};

}  // namespace rondo
