"""Grammars, schemas, calls and speculation as users reach them: from `rondo run`, Python, C and the server.

test_schemas.py checks what a schema means, and test_server.py has the Hermes form of calls.
"""

import ctypes
import itertools
import json

import jsonschema
import pytest
from c_library import appending_to, load_library
from rondo import Error, LanguageModel
from served import Served, tiny_chat_model

GREEDY = ("--device", "cpu", "--temperature", 0, "--threads", 1)
QUESTION = [{"role": "user", "content": "?"}]
READING = {
    "type": "object",
    "properties": {
        "unit": {"enum": ["°C", "°F"]},
        "day": {"type": "integer", "minimum": 1, "maximum": 7},
        "rain": {"type": "boolean"},
    },
    "required": ["unit", "day", "rain"],
    "additionalProperties": False,
}


def reciting(*tokens):
    """An edit after which each of these tokens follows the one before it, and nothing else is preferred."""

    def edit(weights, tokenizer):
        for name, weight in weights.items():
            weight[:] = name == "model.norm.weight"
        for place, (token, following) in enumerate(itertools.pairwise(tokens)):
            weights["model.embed_tokens.weight"][tokenizer.token_to_id(token), place] = 1
            weights["lm_head.weight"][tokenizer.token_to_id(following), place] = 10

    return edit


@pytest.fixture(scope="module")
def thinker(tmp_path_factory):
    """In a chat it reasons "hm". After raw text that ends with "x", it writes "yzx" for ever."""
    edit = reciting("<think>", "h", "m", "</think>", "x", "y", "z", "x")
    template = "{{ messages[-1].content }}<think>"
    return tiny_chat_model(tmp_path_factory.mktemp("thinker"), template=template, edit=edit)


@pytest.fixture
def file_of(tmp_path):
    def save(contents):
        path = tmp_path / "given"
        path.write_bytes((contents if isinstance(contents, str) else json.dumps(contents)).encode())
        return path

    return save


def test_a_real_model_follows_a_schema(rondo, smollm2, file_of):
    schema = {"properties": {"capital": {"type": "string", "maxLength": 20}}, "required": ["capital"]}
    asked = ("run", smollm2, "What is the capital of France?", *GREEDY)
    assert json.loads(rondo(*asked, "--schema", file_of(schema)).stdout) == {"capital": "Paris"}


def test_run_keeps_reasoning_out_of_a_structured_answer(rondo, thinker, file_of):
    asked = ("run", thinker, "?", *GREEDY, "--schema", file_of(READING))
    streamed, whole = rondo(*asked), json.loads(rondo(*asked, "--json").stdout)
    jsonschema.validate(json.loads(streamed.stdout), READING)
    assert "hm" in streamed.stderr.splitlines()
    assert (whole["text"] + "\n", whole["reasoning"], whole["finish_reason"]) == (
        streamed.stdout,
        "hm",
        "stop",
    )
    assert rondo("run", thinker, "?", *GREEDY, "-n", 5).stdout == "hm</think>xy\n"


@pytest.mark.parametrize(("start", "line_end"), [("", "\n"), ("\ufeff", "\r\n"), ("", "\r")])
def test_a_grammar_as_editors_save_it(rondo, thinker, file_of, start, line_end):
    grammar = file_of(start + line_end.join(["# A comment.", 'root ::= "é" end # Another.', 'end ::= "!"']))
    assert rondo("run", thinker, "?", *GREEDY, "--grammar", grammar).stdout == "é!\n"


@pytest.mark.parametrize(
    ("option", "contents", "cause"),
    [
        ("--grammar", "", "the grammar has no rule named 'root'"),
        ("--grammar", "\nroot ::= word", "grammar, line 2: there is no rule 'word'"),
        ("--grammar", " " * (5 << 20), "it has 5242880 bytes; the limit is 4194304"),
        ("--schema", '{"type": "object",}', "the schema is not valid JSON"),
        ("--schema", {"items": {"if": {}}}, 'schema: "if" at #/items'),
    ],
    ids=["empty", "undefined", "large", "malformed", "unsupported"],
)
def test_a_bad_file_is_named_before_the_model_loads(rondo, file_of, tmp_path, option, contents, cause):
    path = file_of(contents)
    assert rondo("run", tmp_path, "?", option, path, status=1).stderr.startswith(f"rondo: {path}: {cause}")


def test_run_speculates_with_and_without_a_grammar(rondo, thinker, file_of):
    def answer(*options):
        return json.loads(rondo("run", thinker, "x", "--raw", "-n", 90, "--json", *GREEDY, *options).stdout)

    plain, guessed = answer("--no-speculation"), answer()
    assert plain["text"] == guessed["text"] == "yzx" * 30
    assert plain["drafted_tokens"] == 0 < guessed["accepted_drafts"]
    bound = answer("--grammar", file_of('root ::= [x-z]{50} "!"'))
    assert (bound["text"], bound["finish_reason"]) == (plain["text"][:50] + "!", "stop")


def test_python(thinker):
    model = LanguageModel(thinker, "cpu")
    answer = model.chat(QUESTION, schema=READING, temperature=0)
    jsonschema.validate(json.loads(answer.text), READING)
    assert answer.reasoning == "hm"
    assert "".join(model.stream(QUESTION, schema=json.dumps(READING), temperature=0)) == answer.text
    assert model.generate("x", grammar='root ::= " <|im_start|>"').text == " <|im_start|>"
    for settings, kind, message in [
        ({"grammar": 'root ::= a\na ::= a "x" | "y"'}, Error, "line 2: the rule 'a' is left-recursive"),
        ({"grammar": 'root ::= "a"', "schema": {}}, Error, "only one grammar or schema"),
        ({"schema": dict}, TypeError, "JSON text or a dict"),
    ]:
        with pytest.raises(kind, match=message):
            model.chat(QUESTION, **settings)
    assert model.generate("x", max_tokens=3, temperature=0).text == "yzx"


def test_c(thinker, bin_dir):
    library = load_library(bin_dir)
    model = library.rondo_open(bytes(thinker), b"cpu", 0)
    pair, pieces = ctypes.c_char_p * 2, []
    keep = appending_to(pieces)
    assert library.rondo_generate_with(model, b"x", None, pair(b'root ::= "is "', None), keep, None) == 0
    chat = (model, pair(b"user", b"?"), ctypes.c_size_t(1), None)
    assert library.rondo_chat_with(*chat, pair(None, b'{"const": 42}'), keep, None) == 0
    assert b"".join(pieces) == b"is 42"
    assert library.rondo_chat_with(*chat, pair(None, b"{"), keep, None) == -1
    assert b"not valid JSON" in library.rondo_error()
    library.rondo_close(model)


# For each form: its marks, which take the place of Hermes's, and text by which its template is known.
FORMS = {
    "llama": ("<|python_tag|>", "<|eom_id|>", '<|start_header_id|>"parameters"'),
    "lfm": ("<|tool_call_start|>", "<|tool_call_end|>", ""),
}


@pytest.fixture(scope="module")
def server(bin_dir, tmp_path_factory):
    """Its models write "ok", and then begin a call."""
    folders = []
    for name, (opener, closer, marks) in FORMS.items():
        template = marks + "{{ tools | tojson }}{% for m in messages %}{{ m.content }}{% endfor %}:"
        edit = reciting(":", "o", "k", "<tool_call>")
        folders.append(tiny_chat_model(tmp_path_factory.mktemp("forms") / name, template=template, edit=edit))
        path = folders[-1] / "tokenizer.json"
        tokenizer = json.loads(
            path.read_text().replace("<tool_call>", opener).replace("</tool_call>", closer)
        )
        for token in tokenizer["added_tokens"]:
            token["special"] = True
        path.write_text(json.dumps(tokenizer))
    with Served(bin_dir, *folders) as served:
        yield served


@pytest.mark.parametrize("form", FORMS)
def test_calls_in_other_forms(server, form):
    tool = {"type": "function", "function": {"name": "record", "parameters": READING, "strict": True}}
    asked = {
        "model": form,
        "tools": [tool],
        "parallel_tool_calls": False,
        "temperature": 0,
        "max_tokens": 300,
    }
    chat = server.client.chat.completions
    with chat.stream(messages=QUESTION, **asked) as stream:
        (streamed,) = stream.get_final_completion().choices
    (whole,) = chat.create(messages=QUESTION, **asked).choices
    result = {"role": "tool", "tool_call_id": whole.message.tool_calls[0].id, "content": "Done"}
    # It could also begin to reason, and would never stop.
    asked["logit_bias"] = {
        server.post("/tokenize", {"model": form, "content": FORMS[form][0]})["tokens"][0]: 1
    }
    (forced,) = chat.create(
        messages=[*QUESTION, whole.message, result], tool_choice="required", **asked
    ).choices
    for choice, content in ((streamed, "ok"), (whole, "ok"), (forced, None)):
        (call,) = choice.message.tool_calls
        assert (choice.message.content, call.function.name, choice.finish_reason) == (
            content,
            "record",
            "tool_calls",
        )
        jsonschema.validate(json.loads(call.function.arguments), READING)
