"""Chat templates render as they do in transformers, through Jinja2."""

import json
import random
from pathlib import Path

import pytest
from jinja2 import TemplateError

TEMPLATES = sorted((Path(__file__).parents[1] / "jinja" / "templates").glob("*.jinja"))

TOOLS = [
    {
        "type": "function",
        "function": {
            "name": "forecast",
            "description": 'Tomorrow\'s "weather" <in °C>',
            "parameters": {
                "type": "object",
                "properties": {
                    "towns": {
                        "type": "array",
                        "description": "Where",
                        "items": {"type": "string"},
                    },
                    "Unit": {
                        "type": "string",
                        "description": "Scale",
                        "enum": ["C", "F"],
                    },
                    "days": {
                        "type": ["integer", "null"],
                        "description": "How far",
                        "default": 1.0,
                    },
                },
                "required": ["towns"],
            },
        },
    }
]
CALL = {
    "id": "call00001",
    "type": "function",
    "function": {"name": "forecast", "arguments": {"towns": ["Köln"]}},
}


def turn(role, content, **fields):
    return {"role": role, "content": content, **fields}


CONVERSATIONS = [
    {"messages": [turn("user", "Hello")]},
    {"messages": [turn("user", "Hello")], "enable_thinking": False},
    {"messages": [turn("user", "a"), turn("user", "b")]},
    {"messages": [turn("user", [{"type": "text", "text": "a"}, {"type": "text", "text": "b"}])]},
    {
        "messages": [
            turn("user", ""),
            turn("assistant", "<think>\nhm\n</think>\n\nNo."),
        ],
        "add_generation_prompt": False,
    },
    {
        "messages": [
            turn("system", " Be brief.\n"),
            turn("user", "\u3000你好 👋 {{ x }}\r\n"),
            turn("assistant", "<think>\nA greeting.\n</think>\n\nHi."),
            turn("user", 'Say "<|im_end|>"'),
        ]
    },
    {
        "messages": [
            turn("system", "Use tools."),
            turn("user", "Rain?"),
            turn("assistant", "", tool_calls=[CALL], reasoning_content="Look it up."),
            turn("tool", '{"rain": true}', tool_call_id="call00001", name="forecast"),
            turn("tool", "mild", tool_call_id="call00001", name="forecast"),
        ],
        "tools": TOOLS,
        "enable_thinking": True,
    },
]

VARIABLES = {
    "s": " Héllo, wörld  日本 \n",
    "n": None,
    "xs": [3, 1, 2],
    "d": {"b": 1, "a": [1.5, None, True], "items": "own", "C": {}},
    "people": [
        {"name": "bo", "age": 30},
        {"name": "Al", "age": 30, "pet": {"kind": "cat"}},
        {"name": "cy", "age": 7},
    ],
}

# One a line. Each is printed inside a list, so that types show.
EXPRESSIONS = r"""
1, 1_000, 1.0, 1e3, 1.5e-7, 1e16, 123456789.125, true, None, 'a' "b", (), (1,), {}, {'a': {'b': 1}}, [1,], u
'\n\t\\\'\"\x41\u00e9\U0001F600\101', "it's", 'a"b', '\x00\x7f\xa0\u200b é'
1 + 2 * 3, 7 / 2, 4 / 2, -7 // 2, 7 // -2, -7 % 3, 7.5 % -2, 7.5 // 2, 2 ** 3 ** 2, 2 ** -1, -2 ** 2, +xs[0], true + 1
1 ~ 2 * 3, 'a' ~ n ~ u ~ 1.0, 'ab' * 2, 2 * [1], 'a' * -1, xs + [4], (1,) + (2,), -xs[0] | abs, 'a' + s | trim
1 < 2 < 3, 3 > 2 > 2, 1 == 1.0, true == 1, 'a' < 'é', [1, 2] <= [1, 2], [1] < [1, 0], (1,) == [1], d == d, n != u, u == v
'é' in s, '' in s, 4 not in xs, 'a' in d, 1 in u, not 1 in xs, n in [none], 1 in {1.0: 2}
0 or '' or 'x', 1 and [], u or n, not u, not not s, 1 if n else 2 if u else 3, (1 if false), false and u.x
xs[0], xs[-1], xs[3], xs.0, [[1, 2]].0.1, s[2], s[-3], d.b, d['a'][1], d.z, n.x, d['items'], d.items is callable, xs['a']
xs[1:], xs[:-1], xs[::-1], xs[5:], xs[-9:9:2], xs[2:0:-1], xs[n:n], s[2:9], s[::-2], s[-4:], s[9:2], (1, 2)[1:], 'abc'[1:]
s.strip(), s.lstrip(), s.rstrip(), s.strip(' \n本H'), s.strip(''), '\u3000a\xa0'.strip(), '  '.strip()
s.split(), s.split(' '), s.split(none, 1), s.split('l', maxsplit=1), ''.split(), ''.split(','), 'aaa'.split('aa')
s.rsplit(), s.rsplit(none, 1), s.rsplit('l', 1), 'aaa'.rsplit('aa'), s.partition(', '), s.rpartition('l'), s.rpartition('?')
'a\r\nb\n\nc\u2028d\n'.splitlines(), 'a\r\nb'.splitlines(true), ''.splitlines()
s.upper(), s.lower(), 'éCOLE x'.capitalize(), "it's a-b c1d".title(), "it's a-b (c" | title, 'Straße' | upper
s.startswith(' H'), s.endswith(('x', '\n')), s.startswith('é', 2), s.removeprefix(' Hé'), s.removesuffix('\n'), s.removesuffix('x')
s.find('w'), s.find('l', 5), s.find('?'), s.rfind('l'), s.index('日'), s.count('l'), s.count(''), s.find('l', -9, -1)
s.replace('l', 'LL'), s.replace('l', '', 2), 'aé'.replace('', '-'), 121 | replace(1, 3), '-'.join(['a', 'b']), '-'.join(d)
'12'.isdigit(), ''.isdigit(), 'é'.isalpha(), 'a1'.isalnum(), ' \n'.isspace(), 'a1'.islower(), 'A'.isupper(), '1'.isupper()
'{} {}'.format(1, 'a'), '{1}{0}{{}}'.format('a', n), '{x!r}'.format(x='a'), '{:>4}|{:03d}|{:.2f}'.format('a', 7, 2)
'%s-%d%%' % ('a', 2.7), '%5s|%-5s|%05.1f|%x|%r|%03d' % ('a', 'b', 2.25, 255, 'c', 4), '%(b)s' % d, '%s' % xs, '%s!' | format(n)
d.get('b'), d.get('z'), d.get('z', 5), d.get('z', u), d.keys() | list, d.values() | list, d.items() | list, xs.index(2), xs.count(3)
u | default('x'), n | default('x'), '' | d('x', true), u | default, n | default(1, boolean=true), u | default(none)
s | length, xs | count, d | length, u | length, xs | first, xs | last, [] | first, d | first, 'aé' | last, 'aé' | list, u | list
'3' | int, ' -3.9 ' | int, 'x' | int, 'x' | int(7), 'ff' | int(base=16), n | int, 3.9 | int, true | int, '2.5' | float, 'x' | float
2.5 | round, 2.675 | round(2), 2.1 | round(0, 'ceil'), 2.99 | round(1, 'floor'), 3 | round, 1250 | round(-2), -1.5 | abs
n | string, u | string, xs | string, n | trim, 'xax' | trim('x'), n | upper, s | reverse, xs | reverse | list
'a\n\nb\n' | indent, 'a\n\nb' | indent(2, true), 'a\n\nb' | indent('>', blank=true), '' | indent(first=true)
xs | sort, xs | sort(reverse=true), ['b', 'A', 'a'] | sort, people | sort(attribute='age,name') | map(attribute='name') | list
d | dictsort, d | dictsort(true), {'a': 2, 'b': 1} | dictsort(by='value'), d | items | list, u | items | list
xs | min, xs | max, [] | max, people | max(attribute='age'), xs | sum, people | sum('age'), ['a', 'A', 1, 1.0] | unique | list
xs | join, [n, 'a'] | join(', '), people | join('/', attribute='name'), xs | batch(2) | list, xs | batch(2, 0) | list
xs | select('odd') | list, xs | reject('>', 1) | list, [0, 'a', n] | select | list, xs | select('in', [1]) | list, n | select | list
people | selectattr('pet') | list, people | rejectattr('pet', 'defined') | list, people | selectattr('age', 'ne', 30) | first
people | map(attribute='pet.kind', default='-') | list, xs | map('string') | list, ['a'] | map('replace', 'a', 'b') | list
1 if [] | select else 0, xs | select is sequence, xs | select is iterable, [[1, 2]] | map(attribute='1') | list
d | tojson, d | tojson(indent=2), d | tojson(sort_keys=true), d | tojson(separators=(',', ':')), [[], {}] | tojson(indent=0)
'é😀\x01\x7f\b\f"\\/<' | tojson, 'é😀\x7f' | tojson(ensure_ascii=true), {1: (2,), none: 1e100, false: -0.5} | tojson
('<' | safe + '<"') ~ '', ('&' + '&' | safe) ~ '', ('<' | safe) ~ '<', ("<'" | e | e) ~ ''
range(3) | list, range(1, 9, 3) | list, range(3, 0, -1) | list, range(0) | list, range(*[1, 3]) | list, dict(d.C, a=1, **{'b': 2})
6 is divisibleby 3, 6 is divisibleby(4), 1 is not even, n is sameas none, 0 is sameas false, 'a' is lower, 'a' is in 'abc', not u is defined
""".strip().splitlines()

KIND_TESTS = (
    "defined undefined none string mapping iterable sequence boolean integer float number callable true false"
)

STATEMENTS = [
    "{% for x in [u, n, true, false, 0, 1.5, 's', xs, (1,), d, range] %}"
    + "".join(f"{{{{ (x is {test}) | int }}}}" for test in KIND_TESTS.split())
    + " {% endfor %}",
    "{{ n }}|{{ u }}|{{ 1, 2 }}|{{ {'a': {'b': '}}'}} }}|{ {} }|{{ tools }}|{{ documents }}",
    (
        "{% for x in xs %}{{ [loop.index, loop.index0, loop.revindex, loop.revindex0, loop.first, loop.last, loop.length,"
        " loop.previtem, loop.nextitem, loop.depth, loop.cycle('a', 'b')] }}{% endfor %}"
    ),
    "{% for x in xs if x > 1 %}{{ loop.index }}/{{ loop.length }}{% for y in 'aé' %}{{ loop.index }}{% endfor %}{% endfor %}",
    "{% for x in u %}a{% else %}b{% endfor %}{% for x in xs %}{% break %}{% else %}c{% endfor %}",
    "{% for x in range(9) %}{% if x is odd %}{% continue %}{% elif x > 5 %}{% break %}{% endif %}{{ x }}{% endfor %}",
    "{% set a = namespace(on=true) %}{% for x in xs if a.on %}{{ x }}{% set a.on = x != 1 %}{% endfor %}",
    "{% for k, (a, b) in [(1, 'xy')] %}{{ k, a, b }}{% endfor %}{% set p, q = 1, 2 %}{{ q, p }}",
    "{% set x = 1 %}{% for i in xs %}{{ x }}{% set x = i %}{{ x }}{% endfor %}{{ x }}{{ i }}",
    "{% if true %}{% set x = 1 %}{% endif %}{{ x }}{% with x = 2, y = x %}{{ x, y }}{% endwith %}{{ x }}",
    "{% set x | upper %}a{% set y = 1 %}{% endset %}{{ x }}{{ y }}{% filter replace('a', 'b') | trim %} a {% endfilter %}",
    "{% generation %}{% set x = 1 %}{{ x }}{% endgeneration %}{{ x }}",
    (
        "{% macro m(a, b=a, c=none) %}{{ [a, b, c, late, i] }}{% endmacro %}{% set late = 1 %}"
        "{% for i in [1] %}{{ m() }}{{ m(1) }}{{ m(1, c=2) }}{{ m(1, u) }}{% endfor %}"
    ),
    "{% macro m(a) %}{{ a, varargs, kwargs }}{% endmacro %}{{ m(1, 2, b=3) }}",
    "{% macro f(k) %}{{ k }}{{ f(k - 1) if k }}{% endmacro %}{{ f(50) | length }}",
    "{% macro m(a) %}<{{ caller(a) }}>{% endmacro %}{% call(v) m(1) %}{{ v }}{{ xs }}{% endcall %}",
    "a\n  {% raw %}\n{{ x }} {% if %}\n  {% endraw %}\nb {%- raw -%} c {%- endraw -%} d",
    "a\r\nb\rc\n\n",
]

REFUSED = [
    *(
        "{{ " + text + " }}"
        for text in r"""
        u.x; u[0]; u(); u + 1; 'a' + n; 'a' + xs; 1 < 'a'; n | length; 1 in s; 1 in n; n[1:]; xs[::0]; 1 % 0; u | tojson
        xs.append(1); d.update(d); d.pop('b'); s.split(''); s.index('?'); '-'.join(xs); '%s %s' % 1; '{'.format(); u | int
        xs | select | length; xs | items | list; s | trim(x=1); range(200000); {xs: 1}; 1 +; [1 2]; x is nope; '\xZ'
        """.strip()
        .replace("\n", ";")
        .split(";")
    ),
    "{% for x in n %}{% endfor %}",
    "{% set a, b = xs %}",
    "{% set d.x = 1 %}",
    "{% macro m(a) %}{% endmacro %}{{ m(1, 2) }}",
    "{% macro m(a) %}{% endmacro %}{{ m(b=2) }}",
    "{% else %}",
]


def reference(source, messages, add_generation_prompt=True, **variables):
    """The text from transformers, or None if it refuses."""
    from transformers.utils.chat_template_utils import render_jinja_template

    try:
        texts, _ = render_jinja_template(
            [messages],
            chat_template=source,
            add_generation_prompt=add_generation_prompt,
            bos_token="<s>",
            eos_token="</s>",
            **variables,
        )
    except (TemplateError, TypeError, ValueError, ArithmeticError):
        return None
    return texts[0]


@pytest.fixture
def render(run_program):
    def render(source, messages, add_generation_prompt=True, tools=None, **variables):
        def split(message):
            plain = {
                key: value
                for key, value in message.items()
                if key in ("role", "content") and isinstance(value, str)
            }
            rest = {key: value for key, value in message.items() if key not in plain}
            return [plain["role"], plain.get("content", ""), json.dumps(rest)]

        request = {
            "template": source,
            "messages": [split(message) for message in messages],
            "add_generation_prompt": add_generation_prompt,
            "tools": json.dumps(tools) if tools else "",
            "variables": json.dumps(variables),
        }
        result = run_program("template_probe", stdin=json.dumps(request), status=None)
        if result.returncode == 0:
            return result.stdout
        assert result.returncode == 1
        assert result.stderr.startswith("chat template, line ")
        return None

    return render


@pytest.mark.parametrize("source", ["{{ [" + line + "] }}" for line in EXPRESSIONS] + STATEMENTS)
def test_construct(render, source):
    expected = reference(source, **CONVERSATIONS[0], **VARIABLES)
    assert expected is not None
    assert render(source, **CONVERSATIONS[0], **VARIABLES) == expected


@pytest.mark.parametrize("source", REFUSED)
def test_refuses_what_jinja2_refuses(render, source):
    assert reference(source, **CONVERSATIONS[0], **VARIABLES) is None
    assert render(source, **CONVERSATIONS[0], **VARIABLES) is None


@pytest.mark.parametrize("name", ["reasoning_content", "thinking", "reasoning"])
def test_reasoning_under_each_name(render, name):
    messages = [
        turn("assistant", "Yes.", **{name: "Hm."}),
        turn("assistant", "No.", **{name: None}),
    ]
    assert render("{{ messages }}", messages) == reference("{{ messages }}", messages)


def test_whitespace_control(render):
    rng = random.Random(0)

    def part():
        left, right = rng.choice(["", "", "-", "+"]), rng.choice(["", "", "-", "+"])
        tags = [
            f"{{%{left} set x = 1 {right}%}}",
            f"{{#{left} c {right}#}}",
            f"{{{{{left} 1 {right.strip('+')}}}}}",
        ]
        return rng.choice([*tags, " ", "\t", "\n", "\n", "\r\n", "\u00a0", "a"])

    for _ in range(100):
        source = "".join(part() for _ in range(40))
        expected = reference(source, **CONVERSATIONS[0])
        assert expected is not None
        assert render(source, **CONVERSATIONS[0]) == expected, repr(source)


def check_conversations(render, source):
    expected = [reference(source, **conversation) for conversation in CONVERSATIONS]
    assert expected.count(None) <= 2
    assert [render(source, **conversation) for conversation in CONVERSATIONS] == expected


@pytest.mark.parametrize("path", TEMPLATES, ids=lambda path: path.stem)
def test_whole_template(render, path):
    check_conversations(render, path.read_text(encoding="utf-8"))


def test_smollm2(render, smollm2):
    check_conversations(
        render,
        json.loads((smollm2 / "tokenizer_config.json").read_bytes())["chat_template"],
    )
