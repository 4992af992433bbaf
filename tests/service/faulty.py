"""`densor serve`, with faults that no real request causes. A sample's seed picks the fault."""

import logging
import sys
import time

ENDLESS, BROKEN, DEAF, GPU_LOST = range(900_001, 900_005)
COMMAND = (sys.executable, "-m", "tests.service.faulty", "serve")


def install():
    from densor.engine import gpu
    from densor.model import Model
    from densor.schemas.cancellation import checkpoint
    from densor.service.runtime import worker

    log, draw = logging.getLogger("densor.faulty"), Model.draw

    def endless():
        checkpoint(float("inf"))
        log.info("began")
        try:
            while True:
                time.sleep(0.001)
                checkpoint()
        finally:
            log.info("stopped")

    def broken():
        raise ZeroDivisionError("ada@example.org")

    def deaf():
        checkpoint(float("inf"))
        worker.STUCK_SECONDS = 3
        time.sleep(3600)

    def lose_the_gpu():
        gpu.is_lost = lambda: True
        raise RuntimeError("CUDA error")

    def faulty_draw(model, conditions, parts):
        for part in parts:
            {ENDLESS: endless, BROKEN: broken, DEAF: deaf, GPU_LOST: lose_the_gpu}.get(part.seed, bool)()
        return draw(model, conditions, parts)

    Model.draw = faulty_draw
    time.thread_time = lambda: 0.0  # Under gVisor this clock ticks only every 10 ms.


if __name__ in ("__main__", "__mp_main__"):
    install()
if __name__ == "__main__":
    from densor.cli.main import main

    main()
