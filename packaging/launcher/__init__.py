"""The parts of start.py. They, and the one app module that they import, need only the standard library."""

import sys
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
sys.path.append(str(CHECKOUT / "app"))
