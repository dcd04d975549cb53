"""A recipe of your own whose rows `pairsmith audit` can check: short answers preferred to long ones.

pairsmith build examples/checked_pairs.py --input questions.jsonl --model openai:NAME --out data/short
"""

from pairsmith import Context, DpoRow, Message, Recipe, Row
from pairsmith.constraints import make_kind
from pairsmith.verify import dpo_row, good_response, worse_response

SHORT = make_kind("length_constraints:number_words", {"relation": "less than", "num_words": 40})


class Question(Row):
    instruction: str


async def pair(row: Question, context: Context) -> DpoRow:
    rule = SHORT.constraint(SHORT.describe(context.rng))
    prompt = [Message(role="user", content=f"{row.instruction}\n\n{rule.text}")]
    at_length = [Message(role="user", content=f"{row.instruction}\n\nAnswer in full detail.")]
    chosen = await good_response(context.sampling(), prompt, [rule])
    rejected = await worse_response(context.sampling(), prompt, [rule], chosen, lambda: at_length)
    return dpo_row(prompt, [rule], chosen, rejected, source="pair")


recipe = Recipe("checked_pairs", reads=Question)
recipe.input.then(pair).write("dpo")
