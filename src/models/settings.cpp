#include "models/settings.h"

#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "io/gguf.h"

namespace rondo {

Settings::Settings(const io::Gguf& file, std::string_view architecture)
    : gguf_(&file), prefix_(fmt::format("{}.", architecture)) {}

Settings::Settings(JsonFields fields, std::span<const Spellings> own_keys)
    : json_(std::move(fields)), own_keys_(own_keys) {}

const std::string& Settings::origin() const { return json_ ? json_->origin() : gguf_->path(); }

std::string Settings::spelled(Spellings key) const {
  if (!json_) return std::string(key.gguf);
  const auto own = std::ranges::find(own_keys_, key.gguf, &Spellings::gguf);
  return std::string(own != own_keys_.end() ? own->hugging_face : key.hugging_face);
}

const io::GgufValue* Settings::in_gguf(Spellings key) const { return gguf_->find(prefix_ + spelled(key)); }

std::optional<bool> Settings::boolean(Spellings key) const {
  if (json_) return json_->boolean(spelled(key));
  const io::GgufValue* value = in_gguf(key);
  return value != nullptr ? std::optional(value->boolean()) : std::nullopt;
}

std::optional<double> Settings::number(Spellings key) const {
  if (json_) return json_->number(spelled(key));
  const io::GgufValue* value = in_gguf(key);
  return value != nullptr ? std::optional(value->number()) : std::nullopt;
}

std::optional<std::string> Settings::string(Spellings key) const {
  if (json_) return json_->string(spelled(key));
  const io::GgufValue* value = in_gguf(key);
  return value != nullptr ? std::optional<std::string>(value->string()) : std::nullopt;
}

std::vector<int64_t> Settings::integers(Spellings key) const {
  if (json_) return json_->integers(spelled(key));
  const io::GgufValue* value = in_gguf(key);
  if (value == nullptr) return {};
  return value->is_array() ? value->integers() : std::vector{value->integer()};
}

std::optional<int64_t> Settings::integer(Spellings key) const {
  if (json_) return json_->integer(spelled(key));
  const std::vector<int64_t> values = integers(key);
  if (values.empty()) return std::nullopt;
  if (std::ranges::min(values) != std::ranges::max(values))
    fail("{}: {} differs between layers, which is not supported", origin(), spelled(key));
  return values.front();
}

int64_t Settings::size(Spellings key, std::optional<int64_t> fallback, int64_t limit) const {
  const std::optional<int64_t> stated = integer(key);
  if (!stated && !fallback) fail("{}: {} is missing", origin(), spelled(key));
  const int64_t size = stated ? *stated : *fallback;
  if (size < 1 || size > limit)
    fail("{}: {} is {}, but must be from 1 to {}", origin(), spelled(key), size, limit);
  return size;
}

double Settings::positive(Spellings key, std::optional<double> fallback) const {
  const std::optional<double> stated = number(key);
  if (!stated && !fallback) fail("{}: {} is missing", origin(), spelled(key));
  const double value = stated ? *stated : *fallback;
  if (!std::isfinite(value) || value <= 0)
    fail("{}: {} is {}, but must be positive", origin(), spelled(key), value);
  return value;
}

void Settings::refuse_if(bool present, std::string_view feature, Spellings key) const {
  if (present) fail("{}: {} is not supported (see {})", origin(), feature, spelled(key));
}

}  // namespace rondo
