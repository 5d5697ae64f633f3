#pragma once

#include <cstdint>
#include <vector>

#include "text/jinja/operators.h"
#include "text/jinja/value.h"

namespace rondo::jinja {

struct Expression {
  // Each comment lists the operands.
  enum class Kind : uint8_t {
    Constant,
    Variable,
    List,         // items
    Tuple,        // items
    Dict,         // key, value, key, value, ...
    Attribute,    // object
    Item,         // object, key
    Slice,        // object, start, stop, step
    Call,         // function, arguments
    Filter,       // subject, arguments
    Test,         // subject, arguments
    Keyword,      // value: the argument `name=value`
    Spread,       // value: the arguments `*value`
    SpreadDict,   // value: the arguments `**value`
    Not,          // value
    Binary,       // left, right
    Comparison,   // left, then a Compared for each further term of `a < b < c`
    Compared,     // right
    And,          // left, right
    Or,           // left, right
    Conditional,  // condition, if true, if false
    BlockText,    // none: what the body of a `set` or `filter` block wrote
  };

  Kind kind = Kind::Constant;
  int line = 0;
  // A constant; or the name of a variable, attribute, filter, test or keyword.
  Value value;
  Operator op = Operator::Add;
  std::vector<Expression> operands;
  // Of the tree below, at most kMaxNesting.
  int height = 0;
};

struct Statement;
using Body = std::vector<Statement>;

struct Statement {
  // Each comment lists the expressions, and then the bodies.
  enum class Kind : uint8_t {
    Output,       // value
    If,           // conditions; one for each, and perhaps `else`
    For,          // target, iterable, perhaps a condition; the loop, and perhaps `else`
    Set,          // target, value
    SetBlock,     // target, filters of BlockText; the text
    FilterBlock,  // filters of BlockText; the text
    Macro,        // parameters, as Keywords with their defaults; the macro
    CallBlock,    // the call; a Macro named `caller`
    With,         // target, value, target, value, ...; the scope
    Break,
    Continue,
  };

  Kind kind = Kind::Output;
  int line = 0;
  std::vector<Expression> expressions;
  std::vector<Body> bodies;
  // Of a macro: its name, and whether it reads `varargs` and `kwargs`.
  Value name;
  bool takes_varargs = false;
  bool takes_kwargs = false;
};

}  // namespace rondo::jinja
