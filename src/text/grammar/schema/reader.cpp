#include <algorithm>
#include <charconv>
#include <span>
#include <utility>

#include "text/encodings.h"
#include "text/grammar/schema/pattern.h"
#include "text/grammar/schema/schema.h"

namespace rondo::grammar {
namespace {

using JsonKind = JsonValue::Kind;

// The standard's keywords that assert something, and that we do not read. Any other word is an annotation.
constexpr std::string_view kUnsupportedKeywords[] = {
    "contains",         "dependencies",          "dependentRequired", "dependentSchemas", "if",
    "unevaluatedItems", "unevaluatedProperties", "$dynamicRef",       "$recursiveRef"};

const std::map<std::string_view, uint8_t> kTypeNames = {
    {"null", kNull},     {"boolean", kBoolean}, {"integer", kInteger}, {"number", kInteger | kFraction},
    {"string", kString}, {"array", kArray},     {"object", kObject}};

// A step of a JSON pointer in a URI's fragment, without its escapes.
std::string pointer_step(std::string_view text) {
  std::string step;
  const std::string decoded = percent_decoded(text);
  for (size_t at = 0; at < decoded.size(); ++at) {
    char byte = decoded[at];
    if (byte == '~' && (decoded[at + 1] == '0' || decoded[at + 1] == '1'))
      byte = decoded[++at] == '0' ? '~' : '/';
    step += byte;
  }
  return step;
}

class SchemaReader {
 public:
  SchemaReader(Regulars& regulars, SchemaBudget& budget) : regulars_(regulars), budget_(budget) {}

  std::deque<Schema> read(const JsonValue& root) {
    enqueue(root, &root, "#");
    for (size_t i = 0; i < queue_.size(); ++i) {
      current_ = queue_[i];
      read_current();
    }
    for (const Schema& schema : schemas_) check_progress(schema);
    return std::move(schemas_);
  }

 private:
  struct Source {
    Schema* schema;
    const JsonValue* json;
    const JsonValue* base;  // What "#" means there.
  };

  static const JsonValue* base_of(const JsonValue& json, const JsonValue* outer) {
    const JsonValue* id = json.find("$id");
    return id != nullptr && id->kind == JsonKind::String && !id->text.starts_with('#') ? &json : outer;
  }

  Schema& add_schema(std::string place) {
    budget_.charge((sizeof(Schema) + place.size()) / 32);
    return schemas_.emplace_back(Schema{.place = std::move(place)});
  }

  const Schema* enqueue(const JsonValue& json, const JsonValue* base, std::string place) {
    const Schema*& known = known_[&json];
    if (known != nullptr) return known;
    if (json.kind != JsonKind::Object && json.kind != JsonKind::Boolean) {
      fail("schema: {} must be an object or a boolean", place);
    }
    queue_.push_back({&add_schema(std::move(place)), &json, base_of(json, base)});
    return known = queue_.back().schema;
  }

  [[noreturn]] void refuse(std::string_view keyword, std::string_view reason) const {
    refuse_keyword(*current_.schema, keyword, reason);
  }

  // A keyword that is present counts as a rule for these types.
  const JsonValue* keyword(std::string_view name, uint8_t types) const {
    const JsonValue* value = current_.json->find(name);
    if (value != nullptr) {
      current_.schema->has_rules = true;
      current_.schema->implied_types |= types;
    }
    return value;
  }

  const JsonValue* checked(const JsonValue* value, JsonKind kind) const {
    constexpr const char* kNames[] = {"null", "a boolean", "a number", "a string", "an array", "an object"};
    if (value != nullptr && value->kind != kind) {
      refuse(value->key, fmt::format("it must be {}", kNames[static_cast<int>(kind)]));
    }
    return value;
  }

  const Schema* subschema(const JsonValue* value) {
    return value == nullptr ? nullptr
                            : enqueue(*value, current_.base, current_.schema->place + '/' + value->key);
  }

  // Of an array or an object.
  std::vector<const Schema*> subschemas(const JsonValue& list) {
    std::vector<const Schema*> schemas;
    for (const JsonValue& item : list.items) {
      const std::string step = list.kind == JsonKind::Array ? std::to_string(schemas.size()) : item.key;
      schemas.push_back(
          enqueue(item, current_.base, fmt::format("{}/{}/{}", current_.schema->place, list.key, step)));
    }
    return schemas;
  }

  const Schema* target(std::string_view reference) {
    if (reference != "#" && !reference.starts_with("#/")) {
      refuse("$ref", fmt::format("'{}' is not a pointer into this schema, such as #/$defs/name", reference));
    }
    const JsonValue* base = current_.base;
    const JsonValue* json = base;
    for (size_t at = 1; at < reference.size();) {
      const size_t end = std::min(reference.find('/', at + 1), reference.size());
      const std::string step = pointer_step(reference.substr(at + 1, end - at - 1));
      size_t index = SIZE_MAX;
      std::from_chars(step.data(), step.data() + step.size(), index);
      const bool is_item = json->kind == JsonKind::Array && index < json->items.size();
      json = is_item ? &json->items[index] : json->find(step);
      if (json == nullptr) refuse("$ref", fmt::format("there is nothing at '{}'", reference));
      base = base_of(*json, base);
      at = end;
    }
    return enqueue(*json, base, std::string(reference));
  }

  Range counts(std::string_view min, std::string_view max, JsonType type) const {
    const auto count = [&](std::string_view name, uint32_t absent, uint32_t huge) {
      const JsonValue* value = checked(keyword(name, type), JsonKind::Number);
      if (value == nullptr) return absent;
      const Decimal number = Decimal::parse(value->text);
      if (number.negative || !number.fraction.empty())
        refuse(name, "it must be a whole number, and not negative");
      return number.whole.size() > 9 ? huge : static_cast<uint32_t>(std::stoul(number.whole));
    };
    // No answer has a billion of anything.
    return {count(min, 0, INT32_MAX), count(max, kUnbounded, kUnbounded)};
  }

  Term pattern(std::string_view keyword, std::string_view text) {
    try {
      return pattern_term(text, regulars_);
    } catch (const Error& error) {
      refuse(keyword, error.what());
    }
  }

  void read_applicators(Schema& schema) {
    const JsonValue& json = *current_.json;
    if (const JsonValue* reference = checked(json.find("$ref"), JsonKind::String)) {
      schema.all_of.push_back(target(reference->text));
    }
    for (const std::string_view name : {"allOf", "anyOf", "oneOf"}) {
      const JsonValue* list = checked(json.find(name), JsonKind::Array);
      if (list == nullptr) continue;
      if (list->items.empty()) refuse(name, "it must not be empty");
      std::vector<const Schema*> parts = subschemas(*list);
      if (name == "allOf") {
        schema.all_of.insert(schema.all_of.end(), parts.begin(), parts.end());
      } else {
        Schema& choice = add_schema(schema.place);
        choice.alternatives = std::move(parts);
        choice.is_one_of = name == "oneOf";
        schema.all_of.push_back(&choice);
      }
    }
  }

  void read_types(Schema& schema) const {
    if (const JsonValue* type = keyword("type", 0)) {
      schema.types = 0;
      for (const JsonValue& name : type->kind == JsonKind::Array ? type->items : std::span(type, 1)) {
        const auto found = kTypeNames.find(name.text);
        if (found == kTypeNames.end()) refuse("type", fmt::format("'{}' is not a type", name.text));
        schema.types |= found->second;
      }
    }
    if (const JsonValue* negated = keyword("not", 0)) {
      // Zod spells "never" this way.
      if (negated->canonical() != "{}" && negated->canonical() != "true")
        refuse("not", "a grammar cannot enforce it");
      schema.types = 0;
    }
    const JsonValue* listed = checked(keyword("enum", 0), JsonKind::Array);
    const JsonValue* constant = keyword("const", 0);
    if (listed == nullptr && constant == nullptr) return;
    const std::string only = constant != nullptr ? constant->canonical() : "";
    schema.values.emplace();
    for (const JsonValue& value : listed != nullptr ? listed->items : std::span(constant, 1)) {
      const std::string text = value.canonical();
      budget_.charge(1 + text.size() / 16);
      if ((only.empty() || text == only) && schema.canonical_values.insert(text).second)
        schema.values->push_back(&value);
    }
  }

  void read_numbers(Schema& schema) const {
    constexpr uint8_t kNumber = kInteger | kFraction;
    for (const bool is_lower : {true, false}) {
      const auto add = [&](const JsonValue* value, bool is_exclusive) {
        if (checked(value, JsonKind::Number) == nullptr) return;
        NumberRules rules;
        (is_lower ? rules.lower : rules.upper) =
            NumberRules::Bound{Decimal::parse(value->text), is_exclusive};
        schema.number.add(rules);
      };
      // Draft 4 and OpenAPI 3.0 have a flag where later drafts have a bound.
      const JsonValue* exclusive = keyword(is_lower ? "exclusiveMinimum" : "exclusiveMaximum", kNumber);
      const bool is_flag = exclusive != nullptr && exclusive->kind == JsonKind::Boolean;
      add(keyword(is_lower ? "minimum" : "maximum", kNumber), is_flag && exclusive->text == "true");
      if (!is_flag) add(exclusive, true);
    }
    if (const JsonValue* divisor = checked(keyword("multipleOf", kNumber), JsonKind::Number)) {
      const std::optional<Regulars::Division> division = division_by(Decimal::parse(divisor->text));
      if (!division) refuse("multipleOf", "it must be positive, with at most 9 digits");
      schema.number.divisions.push_back(*division);
    }
  }

  void read_strings(Schema& schema) {
    schema.length = counts("minLength", "maxLength", kString);
    const JsonValue* text = checked(keyword("pattern", kString), JsonKind::String);
    if (text != nullptr) schema.pattern = pattern("pattern", text->text);
    // On numbers, formats such as int32 only annotate.
    if ((schema.types & kString) == 0) return;
    if (const JsonValue* format = checked(keyword("format", kString), JsonKind::String)) {
      const std::optional<Term> term = format_term(format->text, regulars_);
      // Zod names its own formats, and says what they mean in a pattern.
      if (!term && text == nullptr)
        refuse("format", fmt::format("the format '{}' is not supported", format->text));
      schema.format = term.value_or(Regulars::kAnyText);
    }
  }

  void read_arrays(Schema& schema) {
    schema.item_count = counts("minItems", "maxItems", kArray);
    const JsonValue* prefix = checked(keyword("prefixItems", kArray), JsonKind::Array);
    const JsonValue* rest = keyword("items", kArray);
    if (prefix == nullptr && rest != nullptr && rest->kind == JsonKind::Array) {
      // Tuples until draft 2019-09.
      prefix = std::exchange(rest, keyword("additionalItems", kArray));
    }
    if (prefix != nullptr) schema.prefix_items = subschemas(*prefix);
    schema.items = subschema(rest);
    const JsonValue* unique = checked(keyword("uniqueItems", kArray), JsonKind::Boolean);
    schema.unique_items = unique != nullptr && unique->text == "true";
  }

  void read_objects(Schema& schema) {
    schema.property_count = counts("minProperties", "maxProperties", kObject);
    if (const JsonValue* properties = checked(keyword("properties", kObject), JsonKind::Object)) {
      schema.lists_properties = true;
      const std::vector<const Schema*> schemas = subschemas(*properties);
      for (size_t i = 0; i < schemas.size(); ++i) {
        schema.property_order.push_back(properties->items[i].key);
        schema.properties[properties->items[i].key] = schemas[i];
      }
    }
    if (const JsonValue* patterns = checked(keyword("patternProperties", kObject), JsonKind::Object)) {
      schema.lists_properties = true;
      const std::vector<const Schema*> schemas = subschemas(*patterns);
      for (size_t i = 0; i < schemas.size(); ++i) {
        schema.pattern_properties.push_back(
            {pattern("patternProperties", patterns->items[i].key), schemas[i]});
      }
    }
    if (const JsonValue* required = checked(keyword("required", kObject), JsonKind::Array)) {
      for (const JsonValue& name : required->items) {
        if (name.kind != JsonKind::String) refuse("required", "it must hold strings");
        schema.required.push_back(name.text);
      }
    }
    const JsonValue* discriminator = current_.json->find("discriminator");
    if (const JsonValue* tag = discriminator != nullptr ? discriminator->find("propertyName") : nullptr) {
      schema.has_rules = true;
      schema.tag = tag->text;
    }
    schema.additional_properties = subschema(keyword("additionalProperties", kObject));
    schema.property_names = subschema(keyword("propertyNames", kObject));
  }

  void read_current() {
    Schema& schema = *current_.schema;
    if (current_.json->text == "false") {
      schema.has_rules = true;
      schema.types = 0;
    }
    for (const std::string_view name : kUnsupportedKeywords) {
      if (current_.json->find(name) != nullptr) refuse(name, "a grammar cannot enforce it");
    }
    read_applicators(schema);
    read_types(schema);
    read_numbers(schema);
    read_strings(schema);
    read_arrays(schema);
    read_objects(schema);
  }

  // A schema may come back to itself only for a part of the value.
  void check_progress(const Schema& schema) {
    const SchemaBudget::Level level(budget_);
    const auto [entry, is_new] = is_checked_.emplace(&schema, false);
    if (!is_new && !entry->second)
      refuse_keyword(schema, "$ref", "it leads back to the same schema for the same value");
    if (!is_new) return;
    for (const Schema* part : schema.all_of) check_progress(*part);
    for (const Schema* part : schema.alternatives) check_progress(*part);
    entry->second = true;
  }

  Regulars& regulars_;
  SchemaBudget& budget_;
  std::deque<Schema> schemas_;
  std::vector<Source> queue_;
  std::map<const JsonValue*, const Schema*> known_;
  std::map<const Schema*, bool> is_checked_;
  Source current_{};
};

}  // namespace

std::deque<Schema> read_schema(const JsonValue& root, Regulars& regulars, SchemaBudget& budget) {
  return SchemaReader(regulars, budget).read(root);
}

}  // namespace rondo::grammar
