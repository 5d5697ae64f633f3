#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

#include "base/files.h"
#include "rondo/program.h"
#include "sphere/model_files.h"
#include "support/error_of.h"
#include "support/scratch.h"

namespace rondo::sphere {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

// Traces both functions, and runs neither.
void trace_model(const Source& source, const Arguments& arguments) {
  struct Traced {};
  const Model model(source);
  try {
    compile([&] {
      model.init(arguments);
      model.step(arguments);
      throw Traced();
    }).prepare();
  } catch (const Traced&) {
  }
}

std::string mistake_in_model(const Source& source) {
  Arguments arguments = small_arguments();
  arguments.scalars["a"] = ones({}, DType::F32, arguments.device);
  return mistake_in([&] { trace_model(source, arguments); });
}

std::string mistake_in_step(const std::string& statements, const std::string& rest = "") {
  return mistake_in_model(with_step("u = synth(U); " + statements, "a", rest));
}

std::string repeated_text(std::string_view text, int count) {
  std::string all;
  while (count-- > 0) all += text;
  return all;
}

std::string with_replaced(std::string text, std::string_view from, std::string_view to) {
  for (size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size())
    text.replace(at, from.size(), to);
  return text;
}

TEST(ModelText, AMistakeShowsItsLine) {
  try {
    Model(with_step("u = synth(U);\n\tx = 'é' + (u 12.5);  % é"));
    FAIL();
  } catch (const SourceError& error) {
    EXPECT_STREQ(error.what(),
                 "model.m:3:15: expected ')', but found '12.5'\n"
                 "  \tx = 'é' + (u 12.5);  % é\n"
                 "  \t             ^~~~");
    EXPECT_EQ(error.name, "model.m");
    EXPECT_EQ(error.length, 4);
  }
  const std::string cut =
      test::error_of([] { Model(with_step(repeated_text("x = 1; ", 1000) + "y = $; z = 1;")); });
  EXPECT_THAT(cut, testing::EndsWith("y = $; z = 1;\n" + std::string(2 + 3 + 80, ' ') + "^"));
  EXPECT_LT(cut.size(), 400);
}

TEST(ModelText, MistakesInStatementsSayWhatWasExpected) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"x = ;", "3:5: expected a value, but found ';'"},
      {"x = sin(u", "3:10: expected ',' or ')', but found the end of the line"},
      {"x = [1 2", "4:1: expected ']', but found 'end'"},
      {"x = 2u;", "3:5: expected an operator, such as '*', after the number"},
      {"x = 0,5;", "3:7: this value is not used"},
      {"x = u\n+ u;", "4:1: this value is not used; expected an assignment, or '...' on the line before"},
      {"x = 1e;", "3:5: expected the digits of an exponent"},
      {"x = 1.2.3;", "3:5: expected one point in a number"},
      {"x = 1e999;", "3:5: this number lies outside"},
      {"x = 'open;", "3:5: expected a closing ' on this line"},
      {"x = u − 1;", "3:7: the character '−' has no meaning here; outside comments, write plain ASCII"},
      {"x = u != 1;", "3:7: expected '~'"},
      {"if 1, x = 1; endif", "3:14: expected 'end', as in MATLAB, in place of 'endif'"},
      {"u += 1;", "3:3: expected 'x = x + y', as in MATLAB, in place of 'x += y'"},
      {"u + 1 = 2;", "3:1: expected a variable to assign to"},
      {"x = p.a;", "3:6: structures are not supported"},
      {"x = {1};", "3:5: cell arrays are not supported"},
      {"persistent x", "3:1: 'persistent' is not supported"},
      {"break", "3:1: 'break' stands outside a loop"},
      {"else", "3:1: expected a statement, but found 'else'"},
      {"if 1", "1:19: expected an 'end' for 'step', or for a block in it, since 'init' has one"},
      {"if 1\nfor k = 1:2", "6:1: expected an 'end' for the 'if' of line 3, but found 'function'"},
      {"%{", "3:1: expected a line with '%}' to close this comment"},
      {"x = 2i;", "3:5: complex values are not supported"},
      {"x = exp(i * u);", "3:9: 'i' is no variable here, and complex values are not supported"},
      {"x = sqrt(-4);", "3:5: sqrt: the result for -4 is complex"},
      {"x = (-8)^0.5;", "3:9: the result for -8 and 0.5 is complex"},
      {"x = fft(u);", "3:5: expected a variable or a known function, but 'fft' is neither"},
      {"x = theta;", "3:5: 'theta' has no value here; add it to this function's arguments"},
      {"x = U + u;", "3:7: expected sizes that match, but found 2x36 (a spectrum) and 512x1 (a field)"},
      {"x = u * u;", "3:7: a matrix product needs inner sizes that match"},
      {"x = 1 / u;", "3:7: cannot divide 1x1 by the matrix 512x1 (a field); './' divides elements"},
      {"U = U / (1 + lam);", "3:7: cannot divide 2x36 (a spectrum) by the matrix 2x36 (a spectrum); './'"},
      {"x = u^2;", "3:6: '^' needs a square matrix"},
      {"x = [1 2; 2 4] \\ U;", "3:16: the matrix is singular"},
      {"x = synth(u);", "3:5: synth: expected 2x36 (a spectrum), but found 512x1 (a field)"},
      {"x = analys(u, u);", "3:5: analys: expected an output for each of the 2 arguments, but found 1"},
      {"x = sin();", "3:5: sin: expected 1 argument, but found 0"},
      {"x = u(513);", "3:5: expected an index up to 512, but found 513"},
      {"x = u(u > 0);", "3:5: this mask changes while the model runs"},
      {"if max(u) > 1, end", "3:4: a condition must be constant"},
      {"if a > 1, end", "3:4: a condition must be constant"},
      {"x = zeros(max(u));", "3:5: zeros: a size must be constant"},
      {"x = u > 0 && 1;", "3:11: expected scalars, but found 512x1 (a field); '&' takes arrays"},
      {"x = @sin; y = x + 1;", "3:15: expected an array, but this is a function"},
      {"x = randn;", "3:5: randn: this run has no source of fresh noise"},
      {"U = u;", "1:11: expected the output 'U' to be 2x36 (a spectrum), but it is 512x1 (a field)"},
      {"%#param a = 1/3", "3:13: expected a plain number"},
      {"%#param a = 0,5", "3:13: expected a plain number"},
      {"%#param a = 2 * pi", "3:15: expected a range in brackets, or a description"},
      {"%#parm a = 2", "3:3: expected param, constant, preset, fields or degree"},
      {"%#Degree 2", "3:3: expected param, constant, preset, fields or degree"},
      {"%# param a = 2", "3:4: expected no blank within '%#param'"},
      {"%#param a = 2; dt = 3;", "3:16: expected a description; each parameter needs a line of its own"},
      {"%#param a 2", "3:11: expected '=' and the default"},
      {"%#param a = 3 [0, 1]", "3:9: expected a range [lowest, highest] that includes the default"},
      {"%#param a\n%#constant a", "4:12: the parameter 'a' is declared twice"},
      {"%#param b = 1", "3:9: 'b' is declared, but is none of the arguments"},
      {"%#param U = 1", "3:9: 'U' is a state"},
      {"%#preset one: b = 1", "3:15: expected a parameter, but 'b' is none"},
      {"%#fields w", "3:10: expected both init and step to return 'w'"},
      {"%#degree 0", "3:10: expected a whole number from 1 to 8"},
  };
  for (const auto& [statements, expected] : cases)
    EXPECT_THAT(mistake_in_step("\n" + statements), StartsWith(expected)) << statements;
}

TEST(ModelText, AMistakeInALocalFunctionNamesTheCall) {
  EXPECT_EQ(
      mistake_in_step("x = f(U);\ny = f(u);",
                      "function y = f(x)\ny = g(x);\nend\nfunction y = g(x)\ny = synth(x);\nend"),
      "13:5: synth: expected 2x36 (a spectrum), but found 512x1 (a field) (in the call of 'f' on line 3)");
}

TEST(ModelText, MistakesInTheFilesOutlineHavePlaces) {
  const std::string init = "function [U, u] = init(noise)\nU = analys(noise); u = noise;\n";
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"", "1:1: expected a function 'init' in this file"},
      {"x = 1;", "1:1: expected 'function', but found 'x'"},
      {init, "1:1: expected a function 'step' in this file"},
      {init + init, "3:19: the function 'init' is defined twice"},
      {init + "function [U, u] = step(U, U)", "3:27: 'U' is named twice"},
      {init + "function [U, u] = step(U, ~)", "3:27: expected a name"},
      {init + "function U = step(U)", "3:14: expected step to return the states (U) and then a field"},
      {init + "function [U, u] = step(U)", "3:14: the output 'u' is never given a value"},
      {init + "function [U, u] = step(U, rate)", "3:27: the run needs a value for 'rate'"},
      {init + "function [U, u] = step(U)\nu = (1\n\n", "4:7: expected ')', but found the end of the line"},
      {"function [A, B, a, b] = init()\nfunction [B, A, a, b] = step(A, B)",
       "2:11: expected the new 'A' here, since init returns the states in the order A, B"},
      {"function [A, a, B, b] = init()\nfunction [A, a, B, b] = step(A, B)",
       "1:17: step takes 'B', so expected it before 'a': the states come first"},
      {"function [A, u] = init()\nfunction [B, u] = step(B)",
       "1:19: expected init's first output to be a state"},
  };
  for (const auto& [text, expected] : cases)
    EXPECT_THAT(mistake_in_model({"model.m", text}), StartsWith(expected)) << text;
  EXPECT_EQ(test::error_of([] {
              Model({"model.m", "\xFF\xFE%"});
            }),
            "model.m: the file is in UTF-16; save it as UTF-8");
}

const std::string kTidyModel = R"(% Équations de réaction.
%#param a = 0.5 [0, 1] Débit
%#preset slow: a = 0.25
function [U, u] = init(noise, a)
  U = analys(a + noise);
  u = synth(U);
end
function [Un, u] = step(U, lam, theta, ... the grid's
                        a)
  %{
  u = 'not code
  %}
  u = synth(U);
  u(u < -1) = 0;
  R = [1 -a
       a 1];
  f = @(x) x .* (1 - x).^2;
  for k = 1:2
    if k > 1 && numel(u) ~= 3
      u = u + f(u) / max(abs(u)) ...
        % A comment within a statement.
        - half(cos(theta(end:-1:1)));
    end
  end
  Un = (R \ U + analys(u)) ./ (1 + a * lam);
end
function y = half(x)
  y = (x' / 2)';
end
)";

TEST(ModelText, FilesFromAnyEditorRunLikeTidyOnes) {
  const Arguments arguments = small_arguments();
  const auto result = [&](const Model& model) { return model.step(arguments).states.at("U").to_vector(); };
  const std::vector<float> expected = result(Model({"model.m", kTidyModel}));
  const test::ScratchCache scratch;
  const std::string path = scratch.path() + "/model.m";
  for (const std::string& text : {
           "\xEF\xBB\xBF" + kTidyModel,
           with_replaced(kTidyModel, "\n", "\r\n"),
           with_replaced(kTidyModel, "\n", "\r"),
           with_replaced(kTidyModel, "\n", " \t\n"),
           with_replaced(kTidyModel, " ", "\t"),
           with_replaced(with_replaced(kTidyModel, "é", "\xE9"), "É", "\xC9"),
           with_replaced(kTidyModel, "\nend\n", "\n"),
           kTidyModel.substr(0, kTidyModel.size() - 1),
       }) {
    write_file_atomically(path, text);
    const Model model(Source::read(path));
    EXPECT_EQ(result(model), expected) << text;
    EXPECT_EQ(model.parameters().at(0).description, "Débit");
    EXPECT_THAT(mistake_in_model({"model.m", with_replaced(text, "synth", "synt")}), StartsWith("6:7: "));
  }
}

TEST(ModelText, RunawayFilesMeetALimit) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"x = " + repeated_text("(", 20'000), "nested more than 100 deep"},
      {"x = " + repeated_text("[", 20'000), "nested more than 100 deep"},
      {"x = " + repeated_text("-", 20'000), "nested more than 100 deep"},
      {"x = " + repeated_text("@()", 10'000), "nested more than 100 deep"},
      {repeated_text("if 1\n", 10'000), "nested more than 100 deep"},
      {"x = 1" + repeated_text("+1", 10'000), "more than 250 operations deep"},
      {"x = 1" + repeated_text("'", 10'000), "more than 250 operations deep"},
      {repeated_text("x", 64) + " = 1;", "at most 63 characters"},
      {"x = again(1);", "calls are nested more than 100 deep"},
      {"x = deep(1);", "more than 500 operations deep"},
      {"f = @() 1; for k = 1:1000, f = @() f(); end", "functions lie more than 100 deep"},
      {"for k = 1:1e5, u = u + 1; end", "the limit of 20000 operations"},
      {"while true, end", "evaluations; does a loop never end?"},
      {"x = ones(1e3); while true, y = x * x; end", "computed elements"},
      {"for k = 1:1e12, end", "the limit of 4000000 elements"},
      {"x = zeros(2^40, 2^40);", "the limit of 4000000 elements"},
      {"x(1e9) = 1;", "the limit of 4000000 elements"},
      {"x = repmat(u, 100, 1); x = x * x';", "the limit of 4000000 elements"},
      {"x = 1:Inf;", "this range has no end"},
  };
  const std::string functions =
      "function y = again(x)\ny = again(x);\nend\nfunction y = deep(x)\ny = deep(x)" +
      repeated_text("+1", 200) + ";\nend";
  for (const auto& [statements, expected] : cases)
    EXPECT_THAT(mistake_in_step(statements, functions), HasSubstr(expected)) << statements.substr(0, 60);
  EXPECT_EQ(mistake_in_step(
                "x = " + repeated_text("(", 90) + "1" + repeated_text("+1", 240) + repeated_text(")", 90),
                functions),
            "");
  EXPECT_THAT(test::error_of([] { Model(with_step(std::string(1 << 20, ' '))); }),
              HasSubstr("limit of 1048576 bytes"));
}

// Any text either runs or is refused with a place that lies within it.
void expect_run_or_placed(const Source& source, const Arguments& arguments, int& runs) {
  try {
    trace_model(source, arguments);
    ++runs;
  } catch (const SourceError& error) {
    EXPECT_LE(error.line, 1 + std::ranges::count(source.text, '\n') + std::ranges::count(source.text, '\r'))
        << source.text;
    EXPECT_GE(std::min({error.line, error.column, error.length}), 1) << source.text;
  } catch (const std::exception& error) {
    ADD_FAILURE() << error.what() << "\n" << source.text;
  }
}

TEST(ModelText, DamagedFilesRunOrAreRefused) {
  // clang-format off
  const std::vector<std::string> pieces = {
      "(", ")", "[", "]", "'", "\"", ";", ",", ":", "=", "\n", " ", "...", "%", "%{\n", "%#", "end", "if ",
      "@", "~", "-", ".", "^", "0", "e", "u", "U", "{", "\xC3", "\r", std::string(1, '\0'), "function "};
  // clang-format on
  const Arguments arguments = small_arguments(3);
  std::mt19937 random(1);
  int runs = 0;
  for (int trial = 0; trial < 1500; ++trial) {
    std::string text = kTidyModel;
    for (int edit = trial % 3; edit >= 0; --edit) {
      const size_t at = random() % text.size();
      const size_t removed = random() % 4;
      text.replace(at, removed, pieces[random() % pieces.size()]);
    }
    if (trial % 10 == 0) text.resize(random() % text.size());
    expect_run_or_placed({"model.m", text}, arguments, runs);
  }
  EXPECT_GT(runs, 50);
}

TEST(ModelText, OddArgumentsRunOrAreRefused) {
  // '#' stands for a value.
  // clang-format off
  const std::vector<std::string> forms = {
      "# + #", "# * #", "# / #", "# \\ #", "# ^ #", "# .^ #", "# & #", "# || #", "#:#", "#:#:#", "[#, #]",
      "[#; #]", "#'", "x(#)", "x(#, #)", "x(:, #)", "x; x(#) = #", "x; x(#, #) = #", "x; x(:, #) = #",
      "x; x(#, :) = []", "x; x(#) = []", "1; for k = #, end", "1; if #, end", "1; switch #, case #, end",
      "1; [p, q] = max(#)", "1; [p, q] = size(#)", "mod(#, #)", "rem(#, #)", "hypot(#, #)", "polyval(#, #)",
      "heaviside(#)", "round(#)", "factorial(#)", "sum(#, #)", "prod(#)", "mean(#)", "all(#, #)",
      "cumsum(#, #)", "cumprod(#)", "sort(#)", "max(#, #)", "min(#, [], #)", "std(#, #)", "diff(#)",
      "dot(#, #)", "norm(#, #)", "zeros(#)", "eye(#, #)", "linspace(#, #, #)", "size(#, #)",
      "reshape(#, #, #)", "reshape(#, #)", "repmat(#, #, #)", "circshift(#, #)", "flip(#)", "find(#, #)",
      "meshgrid(#, #)", "diag(#)", "inv(#)", "cross(#, #)", "deal(#)", "isequal(#, #)", "strncmpi(#, #, #)",
      "1; assert(#, #)", "1; rng(#)", "randn(#, #)", "legendre(#, #)", "1; rng(1); randnfunsphere(#, #, #)",
      "synth(#)", "analys(#)", "area_mean(#)"};
  // clang-format on
  const std::vector<std::string> values = {
      "0",           "1",       "2",          "3",       "(-1)",   "0.5",
      "1e18",        "NaN",     "Inf",        "true",    "[]",     "zeros(0, 3)",
      "zeros(2, 0)", "ones(2)", "[1 2; 3 4]", "[3 1 2]", "[2; 1]", "(eye(2) > 0)",
      "'all'",       "''",      "(@sin)",     "u",       "U",      "a",
      "(a > 0)",     "(u > 0)", "[a 1; 2 a]", "[a a a]", "x"};
  Arguments arguments = small_arguments(3);
  arguments.scalars["a"] = ones({2}, DType::F32, arguments.device);
  arguments.fresh_noise = [&] { return arguments.fields.at("noise"); };
  std::mt19937 random(2);
  int runs = 0;
  for (size_t trial = 0; trial < 3000; ++trial) {
    std::string statements = "x = 1; x = #; y = " + forms[trial % forms.size()];
    for (size_t at = 0; (at = statements.find('#')) != std::string::npos;)
      statements.replace(at, 1, values[random() % values.size()]);
    expect_run_or_placed(with_step("u = synth(U); " + statements, "a"), arguments, runs);
  }
  EXPECT_GT(runs, 500);
}

}  // namespace
}  // namespace rondo::sphere
