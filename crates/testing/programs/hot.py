"""One thread that computes for 1.5 s, and one that sleeps meanwhile."""

import threading
import time


def hot():
    end = time.process_time() + 1.5
    while time.process_time() < end:
        sum(range(10_000))


def asleep():
    time.sleep(60)


def main():
    threading.Thread(target=asleep, daemon=True).start()
    hot()


main()
