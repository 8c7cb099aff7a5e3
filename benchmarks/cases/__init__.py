"""What `against_peer.py` times. Every case is written once, in plain torch, and runs on any device.

A case imports the libraries that it needs when it is prepared, so a missing one fails that case alone.
"""

from cases.contract import Case, Run, Setup
from cases.inference import INFERENCE
from cases.operators import OPERATORS
from cases.training import TRAINING

MODELS = TRAINING | INFERENCE
CASES = OPERATORS | MODELS

__all__ = ["CASES", "MODELS", "OPERATORS", "Case", "Run", "Setup"]
