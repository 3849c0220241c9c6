"""A support desk triages each ticket, researches it, refunds at most once, replies, and is judged."""


def main() -> None:
    from .customer import visit  # Django imports this package before any model may be.

    visit()
