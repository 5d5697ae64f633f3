#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "io/stored_tensors.h"

namespace rondo::io {

// A metadata value, read in place: it and its strings are valid while the Gguf, or a copy of it, lives.
// An accessor of the wrong type throws, naming the file, the key and both types.
class GgufValue {
 public:
  bool is_array() const { return is_array_; }
  // The elements of an array; 1 for any other value.
  int64_t size() const { return size_; }

  bool boolean() const;
  int64_t integer() const;  // Of any width.
  double number() const;    // A float or an integer.
  std::string_view string() const;

  std::vector<int64_t> integers() const;
  std::vector<float> numbers() const;
  std::vector<std::string_view> strings() const;

  // For people: the value, or "array of 49152 string".
  std::string describe() const;

 private:
  friend class GgufKeys;
  friend class GgufReader;

  [[noreturn]] void fail_as(std::string_view expected) const;
  int64_t integer_at(int64_t index) const;
  double number_at(int64_t index) const;

  std::string origin_;  // "FILE: KEY".
  uint32_t type_ = 0;   // GGUF's code for the value, or for each element.
  bool is_array_ = false;
  int64_t size_ = 1;
  std::string_view bytes_;
};

// A GGUF file of version 2 or 3. Every size and range in it has been checked against the file.
class Gguf {
 public:
  using Metadata = std::map<std::string_view, GgufValue>;

  // Naming any part of a split model ("-00001-of-00003.gguf") opens all of them.
  explicit Gguf(const std::string& path);

  const std::string& path() const { return file_.path(); }

  const Metadata& metadata() const { return metadata_; }
  // Null if there is no such key.
  const GgufValue* find(std::string_view key) const;
  // Throws if there is no such key.
  const GgufValue& at(std::string_view key) const;

  // Throws if a tensor has a type that Rondo lacks, naming both. The metadata of such a file can still be
  // read.
  const StoredTensors& tensors() const;

 private:
  MappedFile file_;  // The first part.
  Metadata metadata_;
  StoredTensors tensors_;
  std::optional<std::string> unsupported_;  // The message for the first such tensor.
};

// The names of all parts of the split model that `name` belongs to, in order; just `name` if it is no part.
std::vector<std::string> gguf_parts(const std::string& name);

}  // namespace rondo::io
