#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "sphere/language/source.h"

namespace rondo::sphere::language {

struct Expression {
  enum class Kind : uint8_t {
    Number,
    Text,      // `name` holds its characters.
    Name,      // A variable, or a call without arguments.
    Call,      // name(operands...), which may also be a variable with subscripts.
    Operator,  // The built-in function `name` of the operands: "plus" for +, "vertcat" for [a; b].
    AndThen,   // &&
    OrElse,    // ||
    Colon,     // A whole axis, as a subscript.
    End,       // The last index of an axis.
    Lambda,    // @(operands but the last) last
    Handle,    // @name
    Ignored,   // ~, for an argument or an output.
  };

  Kind kind = Kind::Number;
  Span span;
  Span mark;  // The operator or the name.
  double number = 0;
  std::string name;
  std::vector<Expression> operands;
  int height = 1;
};

struct Statement;
using Block = std::vector<Statement>;

struct Statement {
  enum class Kind : uint8_t {
    Assign,  // [targets...] = values[0]. A call alone has no targets.
    If,      // A block for each value, and perhaps one more for `else`.
    Switch,  // As If, on targets[0]. Each value's operands are the labels of its case.
    For,     // targets[0] = values[0]
    While,
    Break,
    Continue,
    Return,
  };

  Kind kind = Kind::Assign;
  Span span;  // Of its first token.
  std::vector<Expression> targets;
  std::vector<Expression> values;
  std::vector<Block> blocks;
};

struct Function {
  std::string name;
  Span span;
  std::vector<Expression> arguments;  // Each is a Name, or Ignored.
  std::vector<Expression> outputs;
  Block body;
};

struct Script {
  Source source;  // Cleaned.
  std::map<std::string, Function, std::less<>> functions;
  std::vector<Span> pragmas;
};

Script parse(Source source);

}  // namespace rondo::sphere::language
