import os
from importlib import import_module

import_module(f"{__package__}.{os.environ['TEST_RELEASE']}")
