"""The language of model files against Octave: on constants, on tensors, and on a batch of them."""

import random
import shutil
import subprocess

import numpy as np
import pytest

INPUTS = """
s = 0.75; n = -3;
r = [0.5 -1.25 2 0.125 -2.5];
c = [1.5; -0.5; 0; 3];
p = [0.25 0.5; 0.875 0.0625; 0.375 0.75];
M = [4 1 -2 0.5; 1 -3 0.25 2; 0.5 2 5 -1; -1 0.75 1 6];
N = [1 -2 3 0.5; 0 4 -1.5 2; 2.5 1 -3 -0.25];
W = sin(reshape(1:42, 6, 7));
Q = [cos(1:10); 0 0 0 0 sin(5:10)];
"""
ARGUMENTS = "s, n, r, c, p, M, N, W, Q"

HELPERS = """
function [a, b] = both(x, z)
  a = x + z;
  if nargout > 1, b = x .* z; end
end
function y = scaled(x, factor)
  if nargin < 2
    factor = 3;
  end
  y = factor * x;
end
function y = repeated(f, x, count)
  y = x;
  if count == 0, return; end
  y = repeated(f, f(x), count - 1);
end
function y = second(~, y)
end
function x = spoiled(x)
  x(1) = 99;
end
"""

# The transforms of the probe's grid, by their definitions: lmax 3, with 8 x 16 points. Octave also lacks
# heaviside.
TRANSFORMS = """
function [Y, w, m] = harmonics()
  k = 1:7;
  [vectors, nodes] = eig(diag(k ./ sqrt(4 * k.^2 - 1), 1) + diag(k ./ sqrt(4 * k.^2 - 1), -1));
  x = flipud(diag(nodes));
  w = kron(2 * vectors(1, :)'.^2, ones(16, 1)) * 2 * pi / 16;
  Y = []; m = [];
  for order = 0:3
    for l = order:3
      P = legendre(l, x, 'norm');
      Y(:, end + 1) = (-1)^order / sqrt(2 * pi) * kron(P(order + 1, :)', exp(1i * order * (0:15)' * pi / 8));
      m(end + 1) = order;
    end
  end
end
function varargout = synth(varargin)
  [Y, ~, m] = harmonics();
  one = @(Q) real(Y * ((1 + (m > 0)) .* (Q(1, :) + 1i * Q(2, :))).');
  varargout = cellfun(one, varargin, 'UniformOutput', false);
end
function varargout = analys(varargin)
  [Y, w] = harmonics();
  varargout = cellfun(@(f) [real(Y' * (w .* f)), imag(Y' * (w .* f))]', varargin, 'UniformOutput', false);
end
function y = heaviside(x)
  y = (x > 0) + (x == 0) / 2;
end
function y = area_mean(f)
  [~, w] = harmonics();
  y = w' * f / (4 * pi);
end
"""


def lines(text):
    return [line.replace(" // ", "\n") for line in text.strip().splitlines()]


def values(text):
    """Expressions are separated by two blanks, or by lines."""
    return [f"y = {part};" for line in lines(text) for part in line.split("  ")]


UNARY = """abs sign floor ceil fix round exp expm1 sin cos tan sec atan sinh cosh tanh sech erf deg2rad rad2deg
    asinh heaviside sind cosd isnan isinf isfinite logical double real not uminus"""
FRACTIONS = "sqrt log log2 log10 log1p asin acos atanh csc cot"
BINARY = "plus minus times rdivide ldivide atan2 hypot mod rem max min eq ne lt le gt ge and or xor"
ALONG = "sum prod mean any all cumsum cumprod flip"

GROUPS = {
    "functions": [f"y = {name}(r);" for name in UNARY.split()]
    + [f"y = {name}(p);" for name in FRACTIONS.split()]
    + [f"y = [{name}(r, c); {name}(r, 2); {name}(-0.5, r); {name}(r, s)];" for name in BINARY.split()]
    + values("""
round([-2.5 -1.5 -0.5 0.5 1.5 2.5] + 0 * s)  mod(r, 0)  mod(0.3, 0.1)  mod(-5, 3)  rem(-5, 3)  gamma(4.5)  factorial(6)
r.^2  r.^3  r.^-2  r.^0  r.^7  r.^n  p.^0.5  p.^-1.5  p.^s  2.^r  s^2  s^n  c.^(1:3)  pi * r  r / numel(r)
(r > 0) + (r > 1)  -(r > 0)  (r > 0) .* r  ~r  r & 0  1 | r  s > 0 && n > 0  s > 0 || n > 0  false && missing
asinh(1e-20 * r) * 1e20  asinh(1e30 * r)  acosh(1 + abs(c))  acosh(1e30 * p)  heaviside(c)
hypot(1e30 * r, 2e30) / 1e30  hypot(1e-30 * r, 1e-30 * c) * 1e30  hypot(0 * r, c)  hypot(r / 0, 1)
sind([-180 0 180 360]) == 0  cosd([-450 90 270]) == 0  sind(-400:35:400)  cosd(-400:35:400)
polyval([2 0 -1 3], N)  polyval(c, r)  polyval(r, 0.5)  polyval(s, N)  polyval(2, c)  polyval([], r)  polyval(c, [])
legendre(4, [-1 -0.3 0.6 1])  legendre(5, [0.2 0.9], 'norm')  legendre(3, 0.4, 'sch')  eps  [Inf -inf NaN]
"""),
    "syntax": values(r"""
-2^2  2^-1  2^3^2  -s^2  2^-s^2  ~0 + 1  1:3 + 1  -1:2  1 - 2 - 3  8 / 4 / 2  2 \ 8  1 < 2 == 1  1 | 0 & 0  - -s
r.^2'  r'.^2  r.'  r''  c' * c  2.*r  2./r  2.^r  1.e1  .5  1e-3  1E+2  1d2  3.  (1:3)'  [1 2]'
[1 -2]  [1 - 2]  [1 -2 + 3]  [1, -2]  [1 , 2]  [s -n]  [s - n]  [s-n]  [s (1)]  [r(1) (2)]  [r(1 + 1) -r(2 -1)]
[c' c']  [c', 1]'  [1 2; 3 4;]  [1 2 // 3 4]  [ // 1, 2, // 3, 4 // ]  [1 2 ... more // 3]  [1 2 % note // 3 4]
[]  [[], r]  [r; []]  [[1; 2] [3; 4]]  [~s s]  [s ~= 1]  [1:3; 4:6]  [+1 +2]  'a' + 1  double('it''s 5%')
0:0.1:0.3  5:-2:0  1:0  0:-1:3  1:0:5  0.5:3  10:-0.1:9.5  1 + ... // 2
"""),
    "arrays": values("""
size(N)  size(N, 2)  size(N, 3)  length(N)  numel(N)  isempty(N)  isscalar(s)  ones(size(N))  zeros(2)  ones(2, 3)
zeros(0, 3)  zeros(-1, 2)  true(1, 2)  eye(3)  eye(2, 3)  linspace(s, 2, 5)  linspace(0, 1, 1)  N'  (N > 0)'
reshape(N, 2, 6)  reshape(N, [], 1)  reshape(N, 4, [])  reshape(N, [6 2])  repmat(p, 2, 3)  repmat(s, 2)
repmat(r, [2 1])  circshift(r, 2)  circshift(N, -1)  circshift(N, 5, 2)  circshift(N, [1 -1])  flipud(N)  fliplr(N)
[N; c']  [M, c]  [s, 1; 2, n]  [r > 0, r < 0]  [r > 0, 2]  diag(c)  diag(N)  meshgrid(r, c)  ndgrid(r, c)
diag([Inf s NaN])  diag(r > 0)  diag(s)  diag(zeros(1, 0))  strcmp('ab', 'ab')  strcmp('a', 'b')  strcmp('a', 97)
N + c'  r .* c  find([0 1 0 2])  find([0 1; 1 1], 2)  sort([3 NaN 1 2])  sort([3 1; 2 4], 2)  isequal([1 2], [1 2])
"""),
    "reductions": [f"y = {name}({x});" for name in ALONG.split() for x in ("r", "N", "N, 2", "c, 2", "N > 0")]
    + values("""
max(r)  min(N)  max(N, [], 2)  min(c, [], 1)  max([])  sum([])  prod([])  sum(zeros(0, 3))  max([1 NaN 3])
var(r)  std(N)  std(N, 1)  var(N, 0, 2)  std(s)  diff(r)  diff(N)  diff(N, 1, 2)  dot(c, c')  dot(N, N)  dot(N, N, 2)
norm(r)  norm(c, 1)  norm(r, Inf)  norm(r, -Inf)  norm(r, 3)  norm(N, 'fro')  mean(N(:))  N - mean(N)  r / max(abs(r))
norm(1e30 * r) / 1e30  norm(1e-30 * r) * 1e30  norm(r, 200)  norm(1e30 * r, 3) / 1e30  norm(0 * r)
norm(9e37 * r) / 9e37  norm(4e14 * r) / 4e14  norm(3e-10 * r) / 3e-10  norm(1e-36 * r) * 1e36
norm(r / 0)  norm([NaN r])  norm([3e200 4e200]) / 1e200  norm(zeros(1, 0))  norm(zeros(1, 0), Inf)
""")
    + ["[m, k] = max(N); y = [m; k];", "[~, y] = min(r);"],
    "matrices": values(r"""
N * M  M * c  c * r  r * r'  W * W'  W' * W(:, 1)  [1 2; 3 4] * Q  ones(2, 6) * W  M^2  M^0  M^-1  M^5  inv(M)
M \ c  M \ N'  N / M  N' \ c  [2 1; 1 3] \ Q  [0 1; 1 0] \ [s; n]  [s 1; 0 n] \ Q  s \ r  r / s
cross(r(1:3), r(3:5))  cross(p, flipud(p))  cross(p', p' + 1, 2)  zeros(2, 0) * zeros(0, 3)
"""),
    "indexing": values("""
r(2)  r(end)  r(end - 1:end)  r([5 1 1])  r([1; 2])  c([1 2])  r(end:-1:1)  r(1:2:end)  r(end:-2:1)  r(:)  r([])  r()
N(2, 3)  N(2, :)  N(:, end)  N(:, :)  N(:)  N(5)  N([1 2; 3 4])  r([1 2; 3 4])  N(end, end)  N([3 1], [4 4 2])
N(2:3, 1:2:end)  r(logical([1 0 1 0 0]))  N(eye(3, 4) > 0)  N([true false true], :)  s([1 1; 1 1])  N([], :)
r(min(end, 9))  N(numel(c(2:end)), end)  N(1:3)  N((1:3)')  s(false)  r(true)
""")
    + lines("""
y = r; y(2) = 7;
y = r; y([1 5]) = [s n];
y = r; y([2 2]) = [s n];
y = r; y(end + 1) = s;
y = c; y(7) = 1;
y = N; y(2, :) = c;
y = N; y(:, 2:3) = p;
y = N; y(5, 6) = s;
y = N; y(:) = 1:12;
y = N; y(:) = s;
y = N; y(y < 0) = 0;
y = N; y(N > s) = n;
y = ones(3, 4); y(N > 0) = 5;
y = N; y(eye(3, 4) > 0) = r(1:3);
y = zeros(2, 2); y(2, 1) = s;
y = r > 0; y(2) = true;
y = r > 0; y(2) = 5;
y = false(1, 5); y([2 4]) = 1; y = r(y);
y = r; y(2) = s > 0;
y(3) = s;
y = []; y(:, 1) = c; y(:, end + 1) = 2 * c;
y = []; y(1, :) = r; y(2, :) = r;
y = r; y([1 3]) = [];
y = N; y(:, 2) = [];
y = N; y(1, :) = [];
y = r; y([]) = 1;
x = 1:3; y = x; x(2) = 0; y = [y x];
x = 1:3; z = x .* r(1:3); x(2) = 0; y = z + x .* r(1:3);
y = 1:4; y(end:-1:1) = y;
y = r; [y(1), y(2)] = deal(y(2), y(1));
"""),
    "statements": lines("""
s = 2 * s; s = s + 1; y = s * r;
y = r; for k = 1:3, y = y .* r + k; end
y = 0; for column = N // y = y + column.^2; // end
y = 1; for k = [], y = 2; end
y = 0; for (k = 3:-1:1) y = 10 * y + k; end; y = y + k;
y = []; for k = 1:9, if mod(k, 2), continue, elseif k > 6, break, end, y(end + 1) = k * s; end
y = s; k = 0; while k < 4 // k = k + 1; y = y / 2; // end
y = 0; for a = 1:3, for b = 1:a, if b == 3, break; end, y = y + a * b; end, end
if [1 1 0], y = 1; elseif [], y = 2; else y = 3; end
if numel(r) == 5 // y = r; // return // end // y = 0;
switch 3, case 1, y = 1; case {2, 3}, y = 2; otherwise, y = 3; end
switch 'b' // case 'a' // y = 1; // otherwise // y = 3; // end
[a, b] = both(r, s); y = [a; b];
[~, y] = both(r, n);
[a b] = size(N); y = a - b;
y = scaled(r) + scaled(r, 2) + second(1, r);
x = r; y = [spoiled(x); x];
y = repeated(@(x) x .* s + 1, r, 4);
y = repeated(@cos, r, 2) + repeated(@scaled, r, 2);
a = 2; f = @(x) a * x; a = 5; y = f(r);
f = @(a) @(x) a + x; g = f(s); y = g(r);
f = @() both(s, n); [a, b] = f(); y = [a b];
sum = r; y = sum(2); pi = 3; y = y * pi;
y = 1; // %{ // y = 2; //   %{ //   y = 3; //   %} // y = 4; // %} // y = y + 1; % {
"""),
    "transforms": lines("""
y = synth(Q);
y = analys(synth(Q).^2 - s);
[a, b] = synth(Q, n * Q); [A, B] = analys(a .* b, exp(a)); y = [A; B];
u = synth(Q); u(u < 0) = 0; y = analys(u / max(u) - mean(u));
y = analys(s * ones(128, 1)) + [0 -1; 1 0] * Q;
y = area_mean(synth(Q).^2);
u = reshape(synth(Q), 16, 8); y = mean(u);
"""),
}

MISTAKES = lines(r"""
y = r + c(1:2)';
y = N * N;
y = [r; c];
y = r(0);
y = r(6);
y = r(1.5);
y = N(4, 1);
y = N; y(20) = 1;
y = r; y(1:2) = c;
y = N; y(:, 1) = c;
y = N; y(2, 2) = [];
y = reshape(N, 5, []);
y = N^2;
y = N \ c;
y = inv(N);
y = polyval(N, r);
y = missing + 1;
y = sin(r, r);
y = scaled(1, 2, 3);
[y, b, d] = both(1, 2);
[y, b] = sin(1);
z = 1;
y(y > 0) = 1;
error('stop');
assert(1 > 2);
""")


def random_expression(draw, depth):
    """Mostly without brackets and with any blanks, so that precedence decides its value."""
    if depth == 0:
        return draw.choice(["s", "2", "0.5", "3", "p(2)", "r(end)", "n"])
    left, right = random_expression(draw, depth - 1), random_expression(draw, draw.randrange(depth))
    blank = draw.choice(["", " "])
    symbol = draw.choice(["+", "-", "*", "/", ".*", "./", "+", "-", "*", "<", ">=", "~=", "&", "|"])
    # Octave would read -- and ++ as one token.
    joined = f"{left}{blank}{symbol}{' ' if right[0] in '+-' else blank}{right}"
    return draw.choice([joined] * 4 + [f"({joined})", f"-({joined})^2", f"~({joined})'", f"{joined}.^-2"])


GROUPS["random"] = [f"y = {random_expression(random.Random(seed), 3)};" for seed in range(150)]
CASES = [case for group in GROUPS.values() for case in group] + MISTAKES
FUNCTIONS = (
    f"function [{ARGUMENTS}] = inputs(){INPUTS}end\n"
    + HELPERS
    + "".join(f"function y = case{i}({ARGUMENTS})\n{case}\nend\n" for i, case in enumerate(CASES))
)


def parse_results(output):
    """Each case's matrix, or the text of its error."""
    results = {}
    for line in output.splitlines():
        name, first, *rest = line.split()
        results[CASES[int(name.removeprefix("case"))]] = (
            " ".join(rest)
            if first == "error"
            else np.array(rest[1:], float).reshape(int(rest[0]), int(first)).T
        )
    return results


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    if shutil.which("octave-cli") is None:
        pytest.skip("Octave is missing")
    script = tmp_path_factory.mktemp("octave") / "cases.m"
    script.write_text(f"""1;\n{FUNCTIONS}{TRANSFORMS}
[{ARGUMENTS}] = inputs();
for i = 0:{len(CASES) - 1}
  try
    y = feval(sprintf('case%d', i), {ARGUMENTS});
    printf('case%d %d %d%s\\n', i, rows(y), columns(y), sprintf(' %.17g', double(y)));
  catch failure
    printf('case%d error %s\\n', i, strtok(failure.message, "\\n"));
  end
end
""")
    command = ["octave-cli", "--norc", "--no-history", script]
    return parse_results(
        subprocess.run(command, capture_output=True, text=True, timeout=300, check=True).stdout
    )


@pytest.fixture(scope="module", params=["constant", "tensor", "batch"])
def form(request):
    return request.param


@pytest.fixture(scope="module")
def found(form, run_program, tmp_path_factory):
    script = tmp_path_factory.mktemp("language") / "cases.m"
    script.write_text(FUNCTIONS)
    return parse_results(run_program("language_probe", script, form, env={"RONDO_DEVICE": "cpu"}).stdout)


@pytest.mark.parametrize("group", GROUPS)
def test_values_match_octave(group, form, found, expected):
    tolerance = 1e-13 if form == "constant" and group != "transforms" else 4e-6

    def agrees(ours, theirs):
        if isinstance(ours, str) or isinstance(theirs, str) or ours.shape != theirs.shape:
            return False
        scale = np.abs(theirs[np.isfinite(theirs)]).max(initial=1)
        return np.allclose(ours, theirs, rtol=0, atol=tolerance * scale, equal_nan=True)

    wrong = [
        f"{c}\n{found[c]}\nOctave: {expected[c]}" for c in GROUPS[group] if not agrees(found[c], expected[c])
    ]
    assert not wrong, "\n\n".join(wrong)


def test_what_octave_refuses_is_refused(found, expected):
    assert [case for case in MISTAKES if not isinstance(expected[case], str)] == []
    assert [case for case in MISTAKES if not isinstance(found[case], str)] == []
