"""One thread that computes for 1.5 s, and one that sleeps meanwhile."""

import threading
import time


def hot() -> None:
    end = time.process_time() + 1.5
    while time.process_time() < end:
        sum(range(10_000))


def asleep() -> None:
    time.sleep(60)


def main() -> None:
    threading.Thread(target=asleep, daemon=True).start()
    hot()


main()
