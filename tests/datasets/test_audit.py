import pytest

from pairsmith import Recipe, Row, UsageError, audit, build
from pairsmith.datasets.audit.shortcuts import guess_from_words
from pairsmith.stats import proportion
from tests.helpers import at, cli, instructions, tamper
from tests.teacher import teacher


def swap(*names):
    def change(row):
        for a, b in zip(names[::2], names[1::2], strict=True):
            row[a], row[b] = row[b], row[a]

    return change


def lengthen_a_step(row):
    row["completion"][0]["content"] = row["completion"][0]["content"].replace("Asks", "One two three four asks")
    row["steps"][0] = row["steps"][0].replace("Asks", "One two three four asks")


@pytest.mark.parametrize(
    ("name", "config", "change"),
    [
        ("mapl", "mapl_inter", swap("chosen", "rejected")),
        ("mapl", "mapl_inter", lambda row: row.update(prompt=row["base_prompt"])),
        ("mapl", "mapl_inter", lambda row: row["constraints"][0].update(text="?")),
        ("mapl", "mapl_inter", lambda row: row["verdicts"][0].update(passed=False)),
        ("mapl", "mapl_intra", swap("prompt_chosen", "prompt_rejected")),
        ("mapl", "mapl_intra", swap("prompt_chosen", "prompt_rejected", "constraints_chosen", "constraints_rejected")),
        ("mapl", "dpo", swap("chosen", "rejected")),
        ("iopo", "iopo", swap("response_1", "response_2")),
        ("iopo", "iopo", lambda row: row.update(operation={"ADD": "DELETE"}.get(row["operation"], "ADD"))),
        ("iopo", "dpo", swap("chosen", "rejected")),
        ("iopo", "dpo", lambda row: (swap("chosen", "rejected")(row), row.update(verdicts=[]))),
        ("iopo", "sft", lambda row: row.update(completion=[{"role": "assistant", "content": "..."}])),
        ("iopo", "sft", lambda row: row.update(completion=None)),
        ("judged", "iopo", swap("response_1", "response_2")),
        ("judged", "dpo", swap("chosen", "rejected")),
        ("hair", "hair", lengthen_a_step),
        ("hair", "sft", lambda row: row["completion"][0].update(content="A step\n####\nGladly, do it like this.")),
        ("hipo", "hipo", lambda row: row.update(conflict=not row["conflict"], verdicts=[])),
        ("hipo", "dpo", swap("chosen", "rejected")),
    ],
)
def test_a_false_row_is_named(built, name, config, change):
    folder = built(name)
    id = tamper(folder, config, change)
    assert [(row.config, row.id) for row in audit(folder).false_rows] == [(config, id)]


def test_the_command_exits_1_for_a_false_label(built):
    folder = built("mapl")
    assert cli("audit", folder).returncode == 0
    id = tamper(folder, "mapl_inter", swap("chosen", "rejected"))
    result = cli("audit", folder)
    assert (result.returncode, id in result.stdout) == (1, True)


def test_a_second_judge_is_compared_with_the_first(built, serve):
    def lenient(body):
        reply = teacher(body)
        return reply | {"scores": [{"reason": "", "score": 10}]} if "scores" in reply else reply

    folder = built("judged")
    assert audit(folder).configs["iopo"].share("model") == 1
    same = audit(folder, judge="openai:same", judge_base_url=serve(teacher).url, sample=30).agreement
    assert same == proportion(30, 30)
    assert 0.5 < audit(folder, judge="openai:lenient", judge_base_url=serve(lenient).url).agreement.value < 1
    broken = audit(folder, judge="openai:broken", judge_base_url=serve(lambda body: "?").url, sample=5)
    assert (broken.agreement.count, broken.failed_judgements) == (0, 5)
    with pytest.raises(UsageError, match="another model"):
        audit(folder, judge="openai:scripted")


def test_one_refusal_under_several_prompts_is_judged_under_each(serve, tmp_path):
    server = serve(teacher)
    build("hair", tmp_path, limit=7, **at(server))
    assert audit(tmp_path, judge="openai:other", judge_base_url=server.url).agreement.count == 7 * 4


def test_a_users_config_with_a_known_name_is_left_unchecked(serve, tmp_path):
    class Plain(Row):
        instruction: str

    recipe = Recipe("plain", Plain)
    recipe.input.write("sft")
    build(recipe, tmp_path / "out", input=instructions(tmp_path / "in.jsonl", 2))
    result = audit(tmp_path / "out", judge="openai:other", judge_base_url=serve(teacher).url)
    assert (result.unchecked, result.agreement.count) == (["sft"], 0)


def test_instructions_that_give_the_label_away_are_seen():
    assert guess_from_words([(n % 5, "be brief", "no commas") for n in range(20)]).value == 1
    assert (
        guess_from_words(
            [(n % 5, *[("be brief", "no commas"), ("no commas", "be brief")][n % 2]) for n in range(20)]
        ).value
        == 0.5
    )


def test_wilsons_interval():
    found = proportion(8, 10)
    assert (found.low, found.high) == pytest.approx((0.4902, 0.9433), abs=1e-4)
