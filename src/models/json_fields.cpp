#include "models/json_fields.h"

#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "io/json.h"

namespace rondo {

JsonFields::JsonFields(const std::string& path)
    : JsonFields(std::make_shared<Json>(io::read_json(path)), path) {}

JsonFields::JsonFields(std::shared_ptr<const Json> json, std::string origin)
    : json_(std::move(json)), origin_(std::move(origin)) {
  if (!json_->is_object()) fail("{}: expected a JSON object, not {}", origin_, json_->type_name());
}

std::vector<JsonFields> JsonFields::list(const std::string& path) {
  const auto json = std::make_shared<const Json>(io::read_json(path));
  if (!json->is_array()) fail("{}: expected a JSON list, not {}", path, json->type_name());
  std::vector<JsonFields> objects;
  for (const Json& object : *json) objects.push_back({std::shared_ptr<const Json>(json, &object), path});
  return objects;
}

const JsonFields::Json* JsonFields::check(const Json& value, const std::string& key, IsType is_type,
                                          const char* type) const {
  if (!(value.*is_type)())
    fail("{}: {} must be {}, not {:.40}", origin_, key, type, value.dump(-1, ' ', true));
  return &value;
}

const JsonFields::Json* JsonFields::find(const std::string& key, IsType is_type, const char* type) const {
  const auto found = json_->find(key);
  return found == json_->end() || found->is_null() ? nullptr : check(*found, key, is_type, type);
}

std::vector<const JsonFields::Json*> JsonFields::find_all(const std::string& key, IsType is_type,
                                                          const char* type) const {
  std::vector<const Json*> values;
  if (is_list(key)) {
    for (const Json& value : json_->at(key)) values.push_back(check(value, key, is_type, type));
  } else if (const Json* value = find(key, is_type, type)) {
    values.push_back(value);
  }
  return values;
}

JsonFields JsonFields::with_defaults(const JsonFields& defaults) const {
  Json merged = *defaults.json_;
  merged.update(*json_);
  return {std::make_shared<Json>(std::move(merged)), origin_};
}

JsonFields JsonFields::with_defaults(std::string_view defaults) const {
  return with_defaults(JsonFields(std::make_shared<Json>(Json::parse(defaults)), origin_));
}

bool JsonFields::contains(const std::string& key) const { return json_->contains(key); }

bool JsonFields::is_list(const std::string& key) const { return contains(key) && json_->at(key).is_array(); }

std::optional<bool> JsonFields::boolean(const std::string& key) const {
  const Json* value = find(key, &Json::is_boolean, "true or false");
  return value != nullptr ? std::optional(value->get<bool>()) : std::nullopt;
}

std::optional<int64_t> JsonFields::integer(const std::string& key) const {
  const Json* value = find(key, &Json::is_number_integer, "an integer");
  return value != nullptr ? std::optional(value->get<int64_t>()) : std::nullopt;
}

std::optional<double> JsonFields::number(const std::string& key) const {
  const Json* value = find(key, &Json::is_number, "a number");
  return value != nullptr ? std::optional(value->get<double>()) : std::nullopt;
}

std::optional<std::string> JsonFields::string(const std::string& key) const {
  const Json* value = find(key, &Json::is_string, "a string");
  return value != nullptr ? std::optional(value->get<std::string>()) : std::nullopt;
}

std::optional<JsonFields> JsonFields::object(const std::string& key) const {
  const Json* value = find(key, &Json::is_object, "an object");
  if (value == nullptr || value->empty()) return std::nullopt;
  return JsonFields({json_, value}, origin_ + ": " + key);
}

std::vector<int64_t> JsonFields::integers(const std::string& key) const {
  std::vector<int64_t> values;
  for (const Json* value : find_all(key, &Json::is_number_integer, "integers")) {
    values.push_back(value->get<int64_t>());
  }
  return values;
}

std::vector<double> JsonFields::numbers(const std::string& key) const {
  std::vector<double> values;
  for (const Json* value : find_all(key, &Json::is_number, "numbers")) values.push_back(value->get<double>());
  return values;
}

std::vector<std::string> JsonFields::strings(const std::string& key) const {
  std::vector<std::string> values;
  for (const Json* value : find_all(key, &Json::is_string, "strings")) {
    values.push_back(value->get<std::string>());
  }
  return values;
}

std::vector<JsonFields> JsonFields::objects(const std::string& key) const {
  std::vector<JsonFields> values;
  for (const Json* value : find_all(key, &Json::is_object, "objects")) {
    values.push_back(JsonFields({json_, value}, origin_ + ": " + key));
  }
  return values;
}

}  // namespace rondo
