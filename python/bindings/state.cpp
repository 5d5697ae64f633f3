#include "bindings/state.h"

#include "rondo/serialize.h"

namespace rondo::python {
namespace {

[[noreturn]] void refuse_in_state(const std::string& what) {
  throw nb::type_error(
      ("a state holds tensors, None, bools, 64-bit integers, floats, strings, lists, tuples and "
       "dicts with string or integer keys, but " +
       what)
          .c_str());
}

State nested_state(nb::handle object, int depth) {
  constexpr int kDeepest = 64;
  if (depth > kDeepest) refuse_in_state("this one is nested too deeply, or holds itself");
  if (object.is_none()) return {};
  if (const Tensor* tensor = tensor_in(object)) return *tensor;
  if (nb::isinstance<nb::str>(object)) return nb::cast<std::string>(object);
  if (nb::isinstance<nb::list>(object) || nb::isinstance<nb::tuple>(object)) {
    std::vector<State> items;
    for (const nb::handle item : object) items.push_back(nested_state(item, depth + 1));
    return nb::isinstance<nb::list>(object) ? State::list(std::move(items)) : State::tuple(std::move(items));
  }
  if (nb::hasattr(object, "keys") && !object.is_type()) {
    State dict = State::dict();
    for (const nb::handle key : object.attr("keys")()) {
      const State name = nested_state(key, depth + 1);
      if (name.kind() != State::Kind::String && name.kind() != State::Kind::Integer)
        refuse_in_state(std::string("one key is ") + nb::repr(key).c_str());
      dict.set(name.kind() == State::Kind::String ? State::Key(name.text()) : name.integer(),
               nested_state(nb::object(object[key]), depth + 1));
    }
    return dict;
  }
  if (const std::optional<Operand> number = number_in(object)) {
    if (number->dtype() == DType::Bool) return number->number() != 0;
    if (is_float(number->dtype())) return number->number();
    if (int64_t integer = 0; nb::try_cast(nb::int_(object), integer)) return integer;
  }
  refuse_in_state(std::string("one value is of type ") + nb::inst_name(object).c_str());
}

}  // namespace

State state_in(nb::handle object) {
  enter_runtime();
  return nested_state(object, 0);
}

nb::object object_of(const State& state) {
  switch (state.kind()) {
    case State::Kind::None:
      return nb::none();
    case State::Kind::Bool:
      return nb::bool_(state.integer() != 0);
    case State::Kind::Integer:
      return nb::int_(state.integer());
    case State::Kind::Float:
      return nb::float_(state.number());
    case State::Kind::String:
      return nb::cast(state.text());
    case State::Kind::Tensor:
      return nb::cast(state.tensor());
    case State::Kind::Dict: {
      nb::dict dict;
      for (size_t i = 0; i < state.keys().size(); ++i)
        dict[std::visit([](const auto& key) { return nb::cast(key); }, state.keys()[i])] =
            object_of(state.items()[i]);
      return dict;
    }
    default: {
      nb::list list;
      for (const State& item : state.items()) list.append(object_of(item));
      return state.kind() == State::Kind::List ? nb::object(list) : nb::tuple(list);
    }
  }
}

RONDO_BINDINGS(serialize, m) {
  m.def(
      "save",
      [](nb::handle object, const std::string& path) {
        const State state = state_in(object);
        const Waiting waiting;
        save(state, path);
      },
      "state"_a.none(), "path"_a);
  m.def(
      "load",
      [](const std::string& path, const Device& device) {
        State state;
        {
          const Waiting waiting;
          state = load(path, device);
        }
        return object_of(state);
      },
      "path"_a, "device"_a.none());
}

}  // namespace rondo::python
