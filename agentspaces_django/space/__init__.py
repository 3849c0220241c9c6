"""The tuple space on Redis. It knows no ORM and no LLM."""
