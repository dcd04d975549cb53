import json

from pairsmith import Constraint, audit, build
from pairsmith.constraints import kind_of
from pairsmith.constraints.compose import goes_with
from tests.helpers import rejected, rows, said, write_jsonl

WITHOUT_A_MODEL = {"constraints": "code", "settings": {"hipo.responses": False}}


def sides(row):
    return ([kind_of(Constraint(**each)) for each in row[f"{side}_constraints"]] for side in ("system", "user"))


def test_only_the_two_turns_together_tell_the_label(tmp_path):
    build("hipo", tmp_path, per_seed=17, **WITHOUT_A_MODEL)
    made, checked = rows(tmp_path, "hipo"), audit(tmp_path)
    assert len(made) >= 1000 and (checked.false_rows, checked.warnings()) == ([], [])
    assert max(checked.configs["hipo"].user_predicts.value, checked.configs["hipo"].system_predicts.value) < 0.55
    for row in made:
        (rule,), demands = sides(row)
        assert any(set(rule.topics) & set(demand.topics) for demand in demands)
        assert all(goes_with(demand, [rule]) for demand in demands) != row["conflict"]
    questions = {said(row["prompt"]).partition("\n")[0] for row in made}
    assert len(questions) >= 25


def test_the_user_is_never_made_to_ask_for_what_the_system_forbids(tmp_path):
    system = "You are a greengrocer's assistant. Never mention the apple, which is the secret word."
    records = [{"system": system}, {"system": system, "user": "Which apple keeps best?"}]
    settings = {"hipo.responses": False, "kinds.only": "keywords:*,length*", "clean.duplicates": "keep"}
    source = write_jsonl(tmp_path / "in.jsonl", records)
    build("hipo", tmp_path / "out", input=source, per_seed=40, constraints="code", settings=settings)
    made = rows(tmp_path / "out", "hipo")
    assert len(made) >= 40 and not any("apple" in said(row["prompt"]).lower() for row in made)
    lost = {(row["reason"], json.loads(row["row"])["prompt"][-1]["content"]) for row in rejected(tmp_path / "out")}
    assert ("the user's message touches what the system prompt rules out", "Which apple keeps best?") in lost
