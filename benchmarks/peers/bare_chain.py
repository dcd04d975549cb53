"""The floor: the chain's three calls straight over the openai SDK, with no cache, checks or output."""

import asyncio
import sys

from openai import AsyncOpenAI, DefaultAioHttpClient


async def run(base_url: str, rows: int, concurrency: int) -> None:
    client = AsyncOpenAI(base_url=base_url, api_key="none", http_client=DefaultAioHttpClient())
    room = asyncio.Semaphore(concurrency)

    async def ask(prompt: str) -> str | None:
        async with room:
            completion = await client.chat.completions.create(
                model="sim", messages=[{"role": "user", "content": prompt}]
            )
        return completion.choices[0].message.content

    async def row(number: int) -> None:
        expansion = await ask(f"Expand: Describe item {number}.")
        answer = await ask(f"Answer: {expansion}")
        await ask(f"Review: {answer}")

    await asyncio.gather(*map(row, range(rows)))
    await client.close()


asyncio.run(run(sys.argv[1], int(sys.argv[2]), int(sys.argv[3])))
