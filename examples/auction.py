"""Three models bid what a prompt's tokens would cost them, at made-up prices. The cheapest answers."""

import os

from pydantic import BaseModel

from agentspaces_django import agent, bid, fleet, take


class Prompt(BaseModel):
    text: str
    max_tokens: int


class Completion(BaseModel):
    by: str
    bid: float | None
    text: str
    tokens: int


class PricedModel:
    rates: tuple[float, float]  # Dollars for a million tokens, in and out.
    context = 100_000

    @bid
    def price(self, prompt: Prompt) -> float | None:
        tokens = len(prompt.text) // 4  # About four characters each.
        if tokens + prompt.max_tokens > self.context:
            return None
        return (tokens * self.rates[0] + prompt.max_tokens * self.rates[1]) / 1e6

    @take
    def complete(self, prompt: Prompt) -> Completion:
        name = type(self).__name__.lower()
        model = os.environ.get(f"{name.upper()}_MODEL")  # Without one, the fleet's default.
        reply = fleet.chat(prompt.text, model=model, max_completion_tokens=prompt.max_tokens)
        return Completion(by=name, bid=self.price(prompt), text=reply.text, tokens=reply.usage.total_tokens)


@agent
class Small(PricedModel):
    rates, context = (0.05, 0.20), 100


@agent
class Reader(PricedModel):
    rates = (0.10, 2.00)


@agent
class Writer(PricedModel):
    rates = (0.60, 0.80)


LOG = "".join(f"Day {day}: calm sea, light wind, nothing sighted. " for day in range(1, 41))
PROMPTS = {
    "A short question": Prompt(text="What is the capital of France?", max_tokens=30),
    "Much to read": Prompt(text=f"{LOG}\nSum up this log in one line.", max_tokens=30),
    "Much to write": Prompt(text="Write a story about a lighthouse.", max_tokens=150),
}


def main() -> None:
    completions = fleet.gather(fleet.submit_many(PROMPTS.values()))
    for label, won in zip(PROMPTS, completions, strict=True):
        print(f"{label}: {won.by} won with a bid of ${won.bid:.6f}, and used {won.tokens} tokens")
        print(f"    {won.text[:90]!r}")
