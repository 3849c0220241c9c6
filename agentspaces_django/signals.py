"""Django signals. Receivers run where the event happens, which may be an event loop: keep them quick."""

from django.dispatch import Signal

# Each sends `call`, a ModelCall.
model_call_started = Signal()
model_call_progressed = Signal()
model_call_finished = Signal()

# Sends `added` and `removed`, sorted lists of tool names, and `names`, the whole set.
fleet_tools_changed = Signal()

# Sends `take`, `kind` ("model", "tool" or "step") and `name`, once the result is in the task's journal.
step_recorded = Signal()

# Each sends `take`. take_failed adds `error`. take_completed follows the commit.
take_started = Signal()
take_completed = Signal()
take_failed = Signal()
take_lost = Signal()

# Sends `url` before a model server calls a provider. The pytest plugin's guard receives it.
provider_chosen = Signal()

# For the fleet's own features. Every worker process sends it, with `group`, about every 2 s.
chores_due = Signal()
