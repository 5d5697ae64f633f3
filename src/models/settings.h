#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "models/json_fields.h"

namespace rondo {

namespace io {
class Gguf;
class GgufValue;
}  // namespace io

// What each kind of file calls something. It is empty where one has no such thing.
struct Spellings {
  std::string_view gguf, hugging_face;
};

// A model's settings, from GGUF's keys below the architecture's name or from config.json. One that is absent
// or null is unset; one of the wrong type throws, naming the file and the key.
class Settings {
 public:
  static constexpr int64_t kMaxSize = 1 << 24;  // The product of any two is far from overflowing.

  Settings(const io::Gguf& file, std::string_view architecture);
  // `own_keys` replace the usual spellings in config.json, which they name by their GGUF ones.
  explicit Settings(JsonFields fields, std::span<const Spellings> own_keys = {});

  const std::string& origin() const;
  // Null for GGUF.
  const JsonFields* json() const { return json_ ? &*json_ : nullptr; }

  std::optional<bool> boolean(Spellings key) const;
  std::optional<double> number(Spellings key) const;
  std::optional<std::string> string(Spellings key) const;
  std::vector<int64_t> integers(Spellings key) const;
  std::optional<int64_t> integer(Spellings key) const;  // GGUF may repeat it for each layer.

  // These throw if the setting is out of range, or is missing and has no fallback.
  int64_t size(Spellings key, std::optional<int64_t> fallback = {}, int64_t limit = kMaxSize) const;
  double positive(Spellings key, std::optional<double> fallback = {}) const;

  void refuse_if(bool present, std::string_view feature, Spellings key) const;

 private:
  std::string spelled(Spellings key) const;
  const io::GgufValue* in_gguf(Spellings key) const;

  const io::Gguf* gguf_ = nullptr;
  std::string prefix_;
  std::optional<JsonFields> json_;
  std::span<const Spellings> own_keys_;
};

}  // namespace rondo
