#include "text/grammar/schema/schema.h"

#include <algorithm>

#include "text/utf8.h"

namespace rondo::grammar {
namespace {

bool is_within(size_t count, Range range) { return count >= range.first && count <= range.last; }

struct Validator {
  bool operator()(const Schema* schema, const JsonValue& value) const {
    if (schema == nullptr) return true;
    const SchemaBudget::Level level(budget);
    const auto fits = [&](const Schema* part) { return (*this)(part, value); };
    if (!schema->alternatives.empty()) {
      return schema->is_one_of ? std::ranges::count_if(schema->alternatives, fits) == 1
                               : std::ranges::any_of(schema->alternatives, fits);
    }
    if ((schema->types & type_of(value)) == 0 || !std::ranges::all_of(schema->all_of, fits)) return false;
    if (schema->values && !schema->canonical_values.contains(canonical(value))) return false;
    budget.charge(value.items.size() + value.text.size() / 16);
    switch (value.kind) {
      case JsonValue::Kind::Number:
        return schema->number.admits(Decimal::parse(value.text), regulars);
      case JsonValue::Kind::String:
        return is_within(utf8::count(value.text), schema->length) &&
               regulars.matches(schema->pattern, value.text);
      case JsonValue::Kind::Array:
        return array(*schema, value);
      case JsonValue::Kind::Object:
        return object(*schema, value);
      default:
        return true;
    }
  }

  std::string canonical(const JsonValue& value) const {
    std::string text = value.canonical();
    budget.charge(text.size() / 4);
    return text;
  }

  bool array(const Schema& schema, const JsonValue& value) const {
    std::set<std::string> seen;
    for (size_t i = 0; i < value.items.size(); ++i) {
      if (!(*this)(schema.item(i), value.items[i])) return false;
      if (schema.unique_items && !seen.insert(canonical(value.items[i])).second) return false;
    }
    return is_within(value.items.size(), schema.item_count);
  }

  bool object(const Schema& schema, const JsonValue& value) const {
    for (const JsonValue& member : value.items) {
      if (!(*this)(schema.property_names, {JsonValue::Kind::String, member.key})) return false;
      for (const Schema* part : schema.property(member.key, regulars)) {
        if (!(*this)(part, member)) return false;
      }
    }
    budget.charge(schema.required.size());
    return is_within(value.items.size(), schema.property_count) &&
           std::ranges::all_of(schema.required,
                               [&](std::string_view name) { return value.find(name) != nullptr; });
  }

  Regulars& regulars;
  SchemaBudget& budget;
};

}  // namespace

JsonType type_of(const JsonValue& value) {
  constexpr JsonType kByKind[] = {kNull, kBoolean, kInteger, kString, kArray, kObject};
  const JsonType type = kByKind[static_cast<int>(value.kind)];
  return type == kInteger && !Decimal::parse(value.text).fraction.empty() ? kFraction : type;
}

std::vector<const Schema*> Schema::property(std::string_view name, Regulars& regulars) const {
  std::vector<const Schema*> schemas;
  if (const auto listed = properties.find(name); listed != properties.end())
    schemas.push_back(listed->second);
  for (const PatternProperty& rule : pattern_properties) {
    if (regulars.matches(rule.names, name)) schemas.push_back(rule.schema);
  }
  if (schemas.empty() && additional_properties != nullptr) schemas.push_back(additional_properties);
  return schemas;
}

void refuse_keyword(const Schema& schema, std::string_view keyword, std::string_view reason) {
  fail("schema: \"{}\" at {}: {}", keyword, schema.place, reason);
}

bool admits(const Schema& schema, const JsonValue& value, Regulars& regulars, SchemaBudget& budget) {
  return Validator{regulars, budget}(&schema, value);
}

}  // namespace rondo::grammar
