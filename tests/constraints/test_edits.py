import pytest

from pairsmith.constraints import make_kind

NO_EXCLAIMING = ("punctuation:avoid_mark", {"mark": "exclamation mark"})
LIST = "You need two things:\n\n1. Light: a sunny window\n2. Water: damp soil"


@pytest.mark.parametrize(
    ("id", "args", "text", "edited"),
    [
        (*NO_EXCLAIMING, "It is ready! Have a look.", "It is ready. Have a look."),
        ("format:bold", {"number": 2}, LIST, LIST.replace("Light", "**Light**").replace("Water", "**Water**")),
        ("detectable_format:number_bullet_lists", {"num_bullets": 2}, "1. Nets\n2. Ropes", "- Nets\n- Ropes"),
        ("format:no_markdown", {}, "A **deep** port, where 2 boats fit.", "A deep port, where 2 boats fit."),
        ("detectable_format:title", {}, "# The harbour\n\nIt is deep.", "<<The harbour>>\n\nIt is deep."),
        ("change_case:english_lowercase", {}, "The sea is deep and it is cold.", "the sea is deep and it is cold."),
        (
            "startend:end_checker",
            {"end_phrase": "I hope this helps."},
            "It is deep.",
            "It is deep.\n\nI hope this helps.",
        ),
        ("style:no_pleasantries", {}, "Sure! The sea is deep.", "The sea is deep."),
        ("style:no_closing_offer", {}, "It is deep.\n\nLet me know if you need more.", "It is deep."),
        ("length:one_paragraph", {}, "It is deep.\n\nIt is also cold.", "It is deep. It is also cold."),
    ],
)
def test_an_edit_leaves_what_a_person_would_have_written(id, args, text, edited):
    assert make_kind(id, args).apply(text) == edited


@pytest.mark.parametrize(
    ("id", "args", "text"),
    [
        ("startend:quotation", {}, 'Here it is.\n```java\nSystem.out.println("Hello");\n```'),
        (*NO_EXCLAIMING, "There are 5! = 120 orders."),
        ("change_case:english_capital", {}, "You can run `git push --force` if you are sure of it."),
        ("format:no_markdown", {}, "Compute 2**3 and then 4**2."),
        ("change_case:english_lowercase", {}, "The gas is CO, and it is not the same as the metal Co."),
        ("change_case:english_lowercase", {}, "It was written by Ada Lovelace in the spring of that year."),
        ("detectable_content:postscript", {"postscript_marker": "P.S."}, "Add them up. So the answer is 3."),
        ("detectable_format:title", {}, "The term refers to a tide."),
        ("startend:start_phrase", {"phrase": "In short:"}, "The tide follows the moon. " * 20),
        ("format:numbered_list", {"number": 2}, "Of course! I'm here to help."),
        ("format:bold", {"number": 1}, "The tide follows the moon."),
        ("style:no_pleasantries", {}, "Of course! However, the code is missing from your message."),
        ("startend:start_phrase", {"phrase": "很高兴为你解答。"}, "不用客气，帮助您是我的荣幸。"),
        ("style:no_closing_offer", {}, "It is deep.\n\nWear a wetsuit, and let me know. The water is cold."),
    ],
)
def test_no_edit_is_made_where_it_would_damage_or_read_oddly(id, args, text):
    assert make_kind(id, args).apply(text) is None
