#pragma once

#include <cstdint>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace rondo {

// The fields of a JSON object in a model's folder. An absent or null field is unset; one of the wrong type
// throws, naming the file and the key.
class JsonFields {
 public:
  explicit JsonFields(const std::string& path);
  // For a file that is a list of objects.
  static std::vector<JsonFields> list(const std::string& path);

  const std::string& origin() const { return origin_; }

  // With the fields that it lacks taken from another object, or from the text of one.
  JsonFields with_defaults(const JsonFields& defaults) const;
  JsonFields with_defaults(std::string_view defaults) const;

  bool contains(const std::string& key) const;  // Even as null.
  bool is_list(const std::string& key) const;

  std::optional<bool> boolean(const std::string& key) const;
  std::optional<int64_t> integer(const std::string& key) const;
  std::optional<double> number(const std::string& key) const;
  std::optional<std::string> string(const std::string& key) const;
  std::optional<JsonFields> object(const std::string& key) const;  // Unset too if it is empty.

  // A single value counts as a list of one.
  std::vector<int64_t> integers(const std::string& key) const;
  std::vector<double> numbers(const std::string& key) const;
  std::vector<std::string> strings(const std::string& key) const;
  std::vector<JsonFields> objects(const std::string& key) const;

 private:
  using Json = nlohmann::json;
  using IsType = bool (Json::*)() const;

  JsonFields(std::shared_ptr<const Json> json, std::string origin);

  const Json* find(const std::string& key, IsType is_type, const char* type) const;
  std::vector<const Json*> find_all(const std::string& key, IsType is_type, const char* type) const;
  const Json* check(const Json& value, const std::string& key, IsType is_type, const char* type) const;

  std::shared_ptr<const Json> json_;
  std::string origin_;
};

}  // namespace rondo
