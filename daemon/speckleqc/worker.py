"""A background thread that can be asked to stop."""

import threading


class Worker(threading.Thread):
    """`run` must return soon after `stopping` is set."""

    def __init__(self, name: str) -> None:
        super().__init__(name=name, daemon=True)
        self.stopping = threading.Event()

    @property
    def alive(self) -> bool:
        return self.is_alive()

    def stop(self) -> None:
        self.stopping.set()
        self.join()
