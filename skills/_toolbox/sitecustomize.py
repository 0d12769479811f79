"""Python imports this when it starts, in the sandboxes that have the toolbox in PYTHONPATH."""

import deliverables.startup  # noqa: F401
