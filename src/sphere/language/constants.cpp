#include "sphere/language/constants.h"

#include <algorithm>
#include <array>
#include <map>
#include <utility>
#include <vector>

#include "sphere/language/builtins.h"

namespace rondo::sphere::language {
namespace {

// A graph with a node for each variable and expression, and an edge for each flow of values.
class DataFlow {
 public:
  explicit DataFlow(const Script& script) : script_(script) {
    for (const auto& [name, function] : script.functions) {
      for (const Expression& argument : function.arguments) declare(function, argument.name);
      declare(function, function.body);
    }
    for (const auto& [name, function] : script.functions) visit(function, function.body);
  }

  std::set<std::string> constants(std::span<const Function* const> entries,
                                  const std::set<std::string>& changing) {
    std::vector<int> tensors;
    for (const Function* entry : entries) {
      for (const Expression& argument : entry->arguments) {
        if (changing.contains(argument.name)) tensors.push_back(declare(*entry, argument.name).node);
      }
    }
    // What depends on a state is a mask, the argument of a function, or a mistake.
    const std::vector<bool> is_tensor = reached(std::move(tensors), users_);
    std::erase_if(demands_, [&](int node) { return is_tensor[node]; });
    const std::vector<bool> is_demanded = reached(demands_, sources_);

    std::set<std::string> names;
    for (const Function* entry : entries) {
      for (const Expression& argument : entry->arguments) {
        if (is_demanded[declare(*entry, argument.name).node]) names.insert(argument.name);
      }
    }
    return names;
  }

 private:
  using Kind = Expression::Kind;
  using Edges = std::vector<std::vector<int>>;

  struct Variable {
    int node = 0;
    bool is_mask = false;
    bool is_function = false;
  };

  static std::vector<bool> reached(std::vector<int> pending, const Edges& edges) {
    std::vector<bool> seen(edges.size());
    while (!pending.empty()) {
      const int node = pending.back();
      pending.pop_back();
      if (seen[node]) continue;
      seen[node] = true;
      pending.insert(pending.end(), edges[node].begin(), edges[node].end());
    }
    return seen;
  }

  int add_node() {
    sources_.emplace_back();
    users_.emplace_back();
    return static_cast<int>(users_.size()) - 1;
  }

  void flow(int from, int to) {
    sources_[to].push_back(from);
    users_[from].push_back(to);
  }

  Variable& declare(const Function& function, std::string_view name) {
    const auto [entry, is_new] = variables_.try_emplace({&function, name});
    if (is_new) entry->second.node = add_node();
    return entry->second;
  }

  const Variable* find(const Function& function, const Expression& expression) const {
    if (expression.kind != Kind::Name && expression.kind != Kind::Call) return nullptr;
    const auto found = variables_.find({&function, expression.name});
    return found == variables_.end() ? nullptr : &found->second;
  }

  bool is_mask(const Function& function, const Expression& expression) const {
    constexpr std::array<std::string_view, 9> kTests = {"eq", "ne",  "lt", "le", "gt",
                                                        "ge", "and", "or", "not"};
    if (const Variable* variable = find(function, expression)) return variable->is_mask;
    return expression.kind == Kind::Operator && std::ranges::count(kTests, expression.name) > 0;
  }

  void declare(const Function& function, const Block& block) {
    for (const Statement& statement : block) {
      for (const Block& inner : statement.blocks) declare(function, inner);
      if (statement.kind == Statement::Kind::Switch) continue;
      for (const Expression& target : statement.targets) {
        const Expression& value = statement.values[0];
        Variable& variable = declare(function, target.name);
        variable.is_mask |= is_mask(function, value);
        variable.is_function |= value.kind == Kind::Lambda || value.kind == Kind::Handle;
      }
    }
  }

  void visit(const Function& function, const Block& block) {
    for (const Statement& statement : block) {
      for (const Block& inner : statement.blocks) visit(function, inner);
      if (statement.kind != Statement::Kind::Assign && statement.kind != Statement::Kind::For) {
        for (const Expression& value : statement.values) demands_.push_back(visit(function, value));
        for (const Expression& subject : statement.targets) demands_.push_back(visit(function, subject));
        continue;
      }
      const int value = visit(function, statement.values[0]);
      for (const Expression& target : statement.targets) {
        const int variable = declare(function, target.name).node;
        flow(value, variable);
        for (const Expression& subscript : target.operands) {
          const int node = visit(function, subscript);
          flow(node, variable);
          if (target.operands.size() > 1 || !is_mask(function, subscript)) demands_.push_back(node);
        }
      }
    }
  }

  // The result of a call is taken to depend on its own arguments, and not on those of other calls.
  int visit(const Function& function, const Expression& expression) {
    const Variable* variable = find(function, expression);
    const bool calls = variable == nullptr && expression.kind == Kind::Call;
    const auto local = calls ? script_.functions.find(expression.name) : script_.functions.end();
    const bool is_local = local != script_.functions.end();
    const Builtin* builtin =
        (calls && !is_local) || expression.kind == Kind::Operator ? find_builtin(expression.name) : nullptr;

    const int result = add_node();
    if (variable != nullptr) flow(variable->node, result);
    for (size_t i = 0; i < expression.operands.size(); ++i) {
      const int operand = visit(function, expression.operands[i]);
      if (builtin == nullptr || !builtin->reads_sizes) flow(operand, result);
      if (is_local && i < local->second.arguments.size())
        flow(operand, declare(local->second, local->second.arguments[i].name).node);
      const bool is_subscript = variable != nullptr && !variable->is_function;
      if (is_subscript || (builtin != nullptr && i < 32 && (builtin->constants >> i & 1) != 0))
        demands_.push_back(operand);
    }
    return result;
  }

  const Script& script_;
  std::map<std::pair<const Function*, std::string_view>, Variable> variables_;
  Edges sources_;
  Edges users_;
  std::vector<int> demands_;  // Nodes that must be constant.
};

}  // namespace

std::set<std::string> find_constants(const Script& script, std::span<const Function* const> entries,
                                     const std::set<std::string>& changing) {
  return DataFlow(script).constants(entries, changing);
}

}  // namespace rondo::sphere::language
