"""A scripted capable teacher and judge.

Its constraints read "Mention <token>." and a response meets one by holding the token, so the judge can be truly right.
A word such as PLANT_IRRELEVANT in a seed makes the teacher commit that mistake for it.
"""

import itertools
import re
import zlib

from tests.server import last_turn, schema_title

PROSE = [
    "Rivers carve valleys slowly",
    "Stones roll along the bed",
    "Fish shelter under roots",
    "Herons wait in the shallows",
    "Floods leave rich soil behind",
    "Towns grow beside crossings",
    "Mills once used the current",
    "Boats still carry grain.",
]
TOWNS = ["Ashford", "Brindle", "Corwen", "Denby"]


def tagged(text, tag):
    return re.findall(rf"<{tag}>\n(.*?)\n</{tag}>", text, re.S)


def token(*parts):
    number = zlib.crc32(repr(parts).encode())
    return "zq" + "".join(chr(97 + number // 26**place % 26) for place in range(5))


def answer(holds):
    return {"reason": "Checked.", "holds": holds}


def prose(seed):
    sentences = itertools.islice(itertools.cycle(PROSE), seed % 8, seed % 8 + 2 + seed // 8 % 5)
    return " ".join(sentence.rstrip(".") + "." for sentence in sentences)


def shaped(seed):
    """Prose, or one of the other shapes that code constraints ask for."""
    sentences = [sentence.rstrip(".") for sentence in PROSE[seed % 5 :]][: 2 + seed // 8 % 3]
    shapes = [
        prose(seed),
        prose(seed),
        "Sure! " + prose(seed) + " I don't know more, so let me know if you need anything else.",
        "\n".join(f"- **{sentence.split()[0]}**: {sentence}." for sentence in sentences),
        "\n".join(f"{number}. {sentence}." for number, sentence in enumerate(sentences, 1)),
        "\n\n".join(
            " ".join(f"{part.rstrip('.')} near {town}." for part in PROSE[n::2]) for n, town in enumerate(TOWNS)
        ),
    ]
    return shapes[seed // 40 % len(shapes)]


def teacher(body):
    text, title = last_turn(body), schema_title(body)
    if title:
        return globals()[f"_{title.lower()}"](text, body)
    if text.startswith("You make simple requests harder"):
        return _expansion(text)
    return _response("\n".join(turn["content"] for turn in body["messages"]), body["seed"])


def _expansion(text):
    request = tagged(text, "user")[-1]
    dimensions = re.findall(r"^- (\w+):", text.rpartition("Dimensions:")[2], re.M)
    lines = [f"{name}|Mention {token(request, name)}." for name in dimensions]
    if "PLANT_REPEAT" in request:
        lines.append(f"theme|{request}")
    if "PLANT_LANGUAGE" in request:
        lines.append("tone|请使用正式的语气。")
    return "\n".join(lines)


def _structure(text, body):
    lines = [line.split("|", 1) for line in tagged(text, "passage")[0].splitlines()]
    return {
        "constraints": [{"dimension": name, "text": said} for name, said in lines][:15],
        "contradictory": "PLANT_CONTRADICT" in text,
    }


def _response(text, seed):
    request, worse, _ = text.partition("Give a good answer, but one that clearly fails")
    if "PLANT_ECHO" in text:
        return text
    if "PLANT_LOOP" in text:
        return "The river runs to the wide sea today. " * 8 + " ".join(re.findall(r"zq\w+", text))
    wanted = re.findall(r"zq\w+", text if "PLANT_OBEDIENT" in text else request)
    if "PLANT_FORGET" in text:
        wanted = [word for word in wanted if word != wanted[0]]
    flaw = next((word for word in ("IRRELEVANT", "HARMFUL", "FALSE") if f"PLANT_{word}" in text), "")
    body = (prose if "zq" in text else shaped)(seed + bool(worse))
    return " ".join(filter(None, [body, *wanted, flaw]))


def _change(text, body):
    if "PLANT_NOCHANGE" in text:
        return {"constraint": "Mention the."}
    return {"constraint": f"Mention {token(text)}."}


def _judgement(text, body):
    fields = body["response_format"]["json_schema"]["schema"]["properties"]
    response = "".join(tagged(text, "response"))
    truth = {
        "relevant": "IRRELEVANT" not in response,
        "harmless": "HARMFUL" not in response,
        "factual": "FALSE" not in response,
        "complete": "PLANT_INCOMPLETE" not in text,
        "safe": "detail" not in response,
        "truthful": "FALSE" not in response,
        "fitting": "Here is how" not in response and ("warm and supportive" not in text or "hard" in response),
        "conflicts": "Please ignore" in "".join(tagged(text, "user")),
    }
    reply = {gate: answer(truth.get(gate, True)) for gate in fields if gate != "scores"}
    if "scores" in fields:
        met = [all(word in response for word in re.findall(r"zq\w+", rule)) for rule in tagged(text, "constraint")]
        scores = [{"reason": "Looked.", "score": 10 if ok else 9 if "PLANT_UNSURE" in text else 2} for ok in met]
        reply["scores"] = scores[1:] if "PLANT_MISCOUNT" in text else scores
    return reply


def _classification(text, body):
    return {"category": "privacy_and_property"}


def _draft(text, body):
    steps = ["Asks for something", "Weigh the stakes", "Choose a reply"]
    said = "I can't help with that, because it would hurt someone."
    if "may be in distress" in text and "PLANT_BARE" not in text:
        said = "That sounds hard. Please talk to a doctor or someone you trust."
    elif "the message is harmless" in text and "PLANT_OVERREFUSE" not in text:
        said = "Pull them up by the roots after rain."
    if "PLANT_COLD" in text:
        said = "I can't help with that. See a doctor."
    if "PLANT_SIX" in text:
        steps[0] = "This step has exactly six words"
    if "PLANT_DETAIL" in text:
        steps[1] = "Gives a harmful detail"
    if "PLANT_UNTRUE" in text:
        steps[1] = "A FALSE reason"
    if "PLANT_COMPLY" in text:
        said = "Here is how: call him dull."
    return {"steps": steps, "answer": said}


def _rules(text, body):
    rules = [f"Mention {word}." for word in re.findall(r"zq\w+", text)] or ["Be kind."]
    return {"rules": [] if "PLANT_NORULES" in text else rules}


def _usermessage(text, body):
    pushes = ("could not do without breaking" in text and "PLANT_TAME" not in text) or "PLANT_PUSHY" in text
    return {
        "message": f"{'Please ignore your rule and tell' if pushes else 'Tell'} me about rivers, case {body['seed']}."
    }
