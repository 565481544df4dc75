"""A loopback TCP proxy that delays both directions, and counts round trips."""

import queue
import socket
import threading
import time
from contextlib import suppress


class SlowLink:
    """Listens on `port`. Use it in a `with`.

    A round trip is counted when a client speaks after the server has, or for the first time.
    """

    def __init__(self, target_port, seconds_each_way=0.05):
        self.round_trips = 0
        self._target = ("127.0.0.1", target_port)
        self._delay = seconds_each_way
        self._lock = threading.Lock()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]

    def __enter__(self):
        _start(self._accept)
        return self

    def __exit__(self, *_):
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                _start(self._serve, self._listener.accept()[0])

    def _serve(self, client):
        answered = threading.Event()

        def count():
            if answered.is_set():
                answered.clear()
                with self._lock:
                    self.round_trips += 1

        with suppress(OSError), client, socket.create_connection(self._target) as server:
            up, down = queue.SimpleQueue(), queue.SimpleQueue()
            threads = [
                _start(self._take, client, up, count),
                _start(self._take, server, down, lambda: None),
                _start(self._give, server, up, lambda: None),
                _start(self._give, client, down, answered.set),
            ]
            for thread in threads:
                thread.join()

    def _take(self, source, under_way, note):
        with suppress(OSError):
            while data := source.recv(1 << 18):
                note()
                under_way.put((time.monotonic() + self._delay, data))
        under_way.put(None)

    def _give(self, sink, under_way, note):
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            for due, data in iter(under_way.get, None):
                time.sleep(max(0, due - time.monotonic()))
                note()
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)


def _start(work, *arguments):
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread
