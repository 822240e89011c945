"""Does a transformer use more of its layers for harder problems? docs/library.md lists the public API."""

import os

# TRL's trainer reports its use to the Hub whatever `report_to` says.
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
