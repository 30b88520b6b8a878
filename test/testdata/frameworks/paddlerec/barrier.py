"""Has the first trainer save only once both have trained, since async mode has no barrier."""

import time
from pathlib import Path

from paddlerec.core.trainers.framework.runner import PSRunner


class Runner(PSRunner):
    def save(self, context, **options):
        Path(f"trained{context['fleet'].worker_index()}").touch()
        while not (Path("trained0").exists() and Path("trained1").exists()):
            time.sleep(0.05)
        super().save(context=context, **options)
