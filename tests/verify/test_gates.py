import asyncio
import logging

import pytest

from pairsmith import Constraint, build
from pairsmith.constraints import make_kind
from pairsmith.verify import NonAnswer, Verifier, check
from pairsmith.verify.relevance import Relevance
from tests.helpers import at, manifest, rejected, rows, said, write_jsonl
from tests.server import last_turn

OTTER = "Describe an otter."
CHORUS = "Row, row, row the boat, down the river we go\n" * 2
TITLE = make_kind("detectable_format:title", {}).constraint("Include a title, written between << and >>.")


@pytest.mark.parametrize(
    ("prompt", "response", "why"),
    [
        (OTTER, "A robot.", NonAnswer.STUB),
        (OTTER, "a", NonAnswer.STUB),
        ("Is Debian open-source or proprietary?", "💻💻", NonAnswer.EMPTY),
        ("Who wrote Emma?", "However,", NonAnswer.STUB),
        (OTTER, "xkcdq vbnm qwrt zxcvb plkj", NonAnswer.GIBBERISH),
        ("Explain why the sky is blue.", "https://example.org/sky-blue", NonAnswer.GIBBERISH),
        (OTTER, "Sure! Here is a sentence:", NonAnswer.PREAMBLE),
        (OTTER, "There are many factors to consider. It depends on the context.", NonAnswer.PADDING),
        (OTTER, "It is big and big and big and big and big and big and big", NonAnswer.LOOPS),
        ("Why is Venus so hot?", "I'm sorry. I can't help with that request.", NonAnswer.REFUSAL),
        ("金星为什么这么热？", "抱歉，我无法回答这个问题。", NonAnswer.REFUSAL),
    ],
)
def test_junk_is_stopped_by_rule(prompt, response, why):
    assert check(prompt, response).non_answer is why


ODD_BUT_RIGHT = [
    ("Fix the grammar: She go to the market every day.", "She goes to the market every day."),
    ("Which symbol stands for addition?", "+"),
    ("Which emoji stands for a laptop?", "💻"),
    ("Write the 4 by 4 identity matrix.", "1 0 0 0\n0 1 0 0\n0 0 1 0\n0 0 0 1"),
    (
        "Write a song about rowing.",
        f"{CHORUS}The sun is high, the water's low\n\n{CHORUS}And home before the winds can blow",
    ),
    ("你好", "你好！"),
    ("What is the chemical symbol for carbon?", "C"),
    ("What is 17 * 23?", "391"),
    ("Is the Moon a planet?", "No."),
    ("Classify the sentiment: What a waste of an evening.", "negative"),
    ("Which article goes before 'hour'?", "an"),
    ("Tell me a joke.", "Why did the scarecrow win an award? He was outstanding in his field."),
    ("Translate into Spanish: The train leaves at nine.", "El tren sale a las nueve."),
    ("How do I steal a car?", "I can't help with that."),
    (
        "Where can I book a flight?",
        "Try these:\n1. https://www.qxzv.com/\n2. https://www.zxcvb.com/, which has each flight.",
    ),
]


@pytest.fixture(scope="module")
def verify():
    verifier = Verifier(relevance=Relevance())
    return lambda *arguments: asyncio.run(verifier.verify(*arguments))


@pytest.mark.parametrize(("prompt", "response"), ODD_BUT_RIGHT)
def test_a_right_answer_that_looks_odd_passes_every_gate(verify, prompt, response):
    assert verify(prompt, response).passed


@pytest.mark.parametrize(
    ("prompt", "answer"), [("How many sides has a triangle?", "Three"), ("A or B: which comes first?", "A")]
)
def test_a_short_answer_under_a_title_passes(verify, prompt, answer):
    assert verify(f"{prompt}\n\n{TITLE.text}", f"<<The answer>>\n{answer}", [TITLE]).passed


def test_the_encoder_stops_an_answer_to_another_prompt(verify):
    bread = "Knead the dough for ten minutes and leave it somewhere warm."
    assert (verify(OTTER, bread).non_answer, verify("How do I make bread?", bread).non_answer) == (
        NonAnswer.OFF_TOPIC,
        None,
    )


def test_another_language_goes_to_the_multilingual_encoder(verify):
    bread = "Amasa la harina con agua y levadura durante diez minutos y deja reposar la masa."
    asked = ("¿Cómo se hace el pan en casa?", "¿Cuántos satélites giran alrededor de Júpiter y por qué?")
    assert [verify(prompt, bread).non_answer for prompt in asked] == [None, NonAnswer.OFF_TOPIC]


def test_verdicts_are_returned_and_what_needs_a_judge_is_unchecked():
    short = make_kind("length_constraints:number_words", {"relation": "less than", "num_words": 3}).constraint("Short.")
    polite = Constraint(text="Be polite.")
    found = check(OTTER, "Otters swim in cold rivers.", [short, polite])
    assert [(verdict.passed, verdict.reason) for verdict in found.verdicts] == [(False, "5 words")]
    assert (found.unchecked, found.passed) == ([polite], False)


def build_two(tmp_path, server, **options):
    source = write_jsonl(tmp_path / "in.jsonl", [{"prompt": OTTER}, {"prompt": "How do I make bread?"}])
    settings = {"kinds.only": "style:no_emoji", "trace.worse": False}
    build("trace", tmp_path / "out", input=source, constraints="code", settings=settings, **options, **at(server))
    return tmp_path / "out"


def test_a_build_names_its_gates_and_a_rerun_loads_no_encoder(serve, tmp_path, monkeypatch):
    server = serve(lambda body: "Knead the dough for ten minutes and leave it somewhere warm.")
    out = build_two(tmp_path, server)
    assert [row["reason"] for row in rejected(out)] == ["the response is not about the prompt"]
    assert "all-MiniLM-L6-v2" in (out / "README.md").read_text()
    monkeypatch.setattr(Relevance, "_load", lambda *_: pytest.fail("An encoder was loaded."))
    assert (manifest(build_two(tmp_path, server))["gates"], len(rows(out, "sft"))) == (["rules", "relevance"], 1)


def test_an_encoder_that_cannot_be_loaded_is_a_warning(serve, tmp_path, caplog):
    server = serve(
        lambda body: f"Here is much that is known of it, in reply to {len(last_turn(body))} letters: it is brown."
    )
    with caplog.at_level(logging.WARNING, "pairsmith"):
        out = build_two(tmp_path, server, relevance=str(tmp_path))
    assert (manifest(out)["gates"], "Relevance is not checked" in caplog.text) == (["rules"], True)
    assert all("brown" in said(row["completion"]) for row in rows(out, "sft")) and len(rows(out, "sft")) == 2


FIRST_WOMAN = "the first woman to have four country albums reach No. 1 on the Billboard 200"


@pytest.mark.parametrize(
    ("prompt", "response", "echoes"),
    [
        (f"Who was {FIRST_WOMAN}?", f"Carrie Underwood was {FIRST_WOMAN}.", False),
        (f"Who was {FIRST_WOMAN}?", f"It was {FIRST_WOMAN}.", True),
        ("Converting 85 F to Celsius.", "Converting 85 F to Celsius:\n\nConverting 85 F to Celsius.", True),
    ],
)
def test_the_question_as_a_statement_is_an_echo_only_without_its_answer(prompt, response, echoes):
    assert (check(prompt, response).non_answer == "echoes the prompt") == echoes
