import json
import os
import pty
import select
import subprocess


class Terminal:
    """`rondo` on a pseudo-terminal, in the plain C locale."""

    def __init__(self, arguments):
        self.screen, device = pty.openpty()
        self.unread = b""
        self.process = subprocess.Popen(
            ["setsid", "--ctty", *arguments],
            stdin=device,
            stdout=device,
            stderr=device,
            env={**os.environ, "TERM": "xterm", "LC_ALL": "C", "EDITRC": os.devnull},
        )
        os.close(device)

    def type(self, keys):
        os.write(self.screen, keys.encode())

    def until(self, marker):
        while marker.encode() not in self.unread:
            assert select.select([self.screen], [], [], 300)[0], f"no {marker!r} in {self.unread!r}"
            self.unread += os.read(self.screen, 65536)
        text, _, self.unread = self.unread.partition(marker.encode())
        return text.decode()

    def prompt(self):
        """What appears before the next prompt."""
        text = self.until("\x1b[?2004h")
        self.until("> ")
        return text

    def ask(self, keys):
        """The answer of a chat with --json."""
        self.type(keys + "\r")
        self.until('{"text"')
        return json.loads('{"text"' + self.prompt().splitlines()[0])

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self.screen)
