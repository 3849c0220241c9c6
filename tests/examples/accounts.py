"""What each example prints on the scripted model, as examples/README.md shows it."""

import re
from pathlib import Path

README = Path(__file__).parents[2] / "examples" / "README.md"


def account(name):
    return re.search(rf"\$ python -m examples {name}\n(.*?)```", README.read_text(), re.S)[1]
