"""A recipe of your own: three dependent calls for each row.

pairsmith build examples/chain.py --input rows.jsonl --model openai:NAME --base-url URL --out out/chain
"""

from pairsmith import Context, Recipe, Row


class Instruction(Row):
    instruction: str


class Expanded(Instruction):
    expansion: str


class Answered(Expanded):
    answer: str


class Reviewed(Answered):
    review: str


async def expand(row: Instruction, context: Context) -> Expanded:
    return Expanded(**dict(row), expansion=await context.model.ask(f"Expand: {row.instruction}"))


async def answer(row: Expanded, context: Context) -> Answered:
    return Answered(**dict(row), answer=await context.model.ask(f"Answer: {row.expansion}"))


async def review(row: Answered, context: Context) -> Reviewed:
    return Reviewed(**dict(row), review=await context.model.ask(f"Review: {row.answer}"))


recipe = Recipe("chain", reads=Instruction)
recipe.input.then(expand).then(answer).then(review).write("chain")
