"""Lines of JSON to and from onpar. Sending never blocks the job."""

from __future__ import annotations

import faulthandler
import json
import os
import select
import signal
import socket
import threading
from collections.abc import Callable
from typing import Any

_MOST_UNSENT_BYTES = 16 << 20
_STACK_SIGNAL = signal.SIGRTMAX - 3
_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False, default=lambda _: None).encode


def file_for_onpar(name: object) -> str:
    """A trial may write only in its own folder, whose path can be too long for a socket."""
    return f"{os.environ.get('ONPAR_TRIAL') or os.environ['ONPAR_JOB_SOCKET']}.{os.getpid()}.{name}"


class Link:
    def __init__(self, obey: Callable[[str, Any], None], idle: Callable[[], None]) -> None:
        """Both functions are called on the link's own thread."""
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.settimeout(2)
        self._socket.connect(os.environ["ONPAR_JOB_SOCKET"])
        self._socket.setblocking(False)
        self._queue: list[Any] = []
        self._unsent = b""
        self._sending = threading.Lock()
        self.is_open = True

        # faulthandler needs no GIL, so it answers from a process that is stuck in native code.
        self.stack_signal = 0
        if signal.getsignal(_STACK_SIGNAL) == signal.SIG_DFL:
            stacks = os.open(file_for_onpar("stacks"), os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
            faulthandler.register(_STACK_SIGNAL, stacks, all_threads=True)
            self.stack_signal = int(_STACK_SIGNAL)
        threading.Thread(target=self._listen, args=(obey, idle), name="onpar", daemon=True).start()

    def send(self, kind: str, body: Any, **more: Any) -> None:
        if self.is_open:
            self._queue.append({kind: body, **more})

    def flush(self, within_s: float = 0) -> None:
        if not self.is_open or not self._sending.acquire(timeout=within_s):
            return
        try:
            count = len(self._queue)
            self._unsent += "".join([_encode(message) + "\n" for message in self._queue[:count]]).encode()
            del self._queue[:count]
            while self._unsent:
                try:
                    self._unsent = self._unsent[self._socket.send(self._unsent, socket.MSG_NOSIGNAL) :]
                except BlockingIOError:
                    if not self._is_ready(select.POLLOUT, within_s):
                        break
            self.is_open = len(self._unsent) < _MOST_UNSENT_BYTES
        except OSError:
            self.is_open = False
        finally:
            self._sending.release()

    def forget(self) -> None:
        """In a forked child, whose copy of the socket would hide the parent's end."""
        self.is_open = False
        self._socket.close()

    def _is_ready(self, event: int, within_s: float) -> bool:
        poll = select.poll()
        poll.register(self._socket, event)
        return bool(poll.poll(1000 * within_s))

    def _listen(self, obey: Callable[[str, Any], None], idle: Callable[[], None]) -> None:
        heard = b""
        while self.is_open:
            try:
                if self._is_ready(select.POLLIN, 0.2):
                    more = self._socket.recv(1 << 16)
                    self.is_open = bool(more)
                    heard += more
            except OSError:
                self.is_open = False
            *lines, heard = heard.split(b"\n")
            for line in lines:
                for kind, body in json.loads(line).items():
                    obey(kind, body)
            idle()
            self.flush()
