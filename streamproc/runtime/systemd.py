"""Telling systemd that we are ready, and still alive (sd_notify). Without systemd this does nothing."""

import contextlib
import os
import socket


def notify(state: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as line, contextlib.suppress(OSError):
            line.sendto(state.encode(), "\0" + address[1:] if address.startswith("@") else address)
