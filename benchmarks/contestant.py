"""A contestant's end of the harness. It imports little, since a fresh process's time counts."""

import json
import time


def reply(**figures: object) -> None:
    """Hand figures that JSON can hold back to `harness.run`. Print nothing afterwards."""
    print("\n" + json.dumps({**figures, "replied_at": time.time()}), flush=True)
