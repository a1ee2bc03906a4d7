"""A network that only this process and its children can reach."""

import ctypes
import fcntl
import os
import socket
import struct
from pathlib import Path

_NEW_NETWORK, _NEW_USERS = 0x40000000, 0x10000000
_SET_FLAGS, _UP = 0x8914, 1


def enter_private_network() -> str | None:
    """It has a loopback and nothing else. Returns why not, if the system refuses."""
    libc, user, group = ctypes.CDLL(None, use_errno=True), os.geteuid(), os.getegid()
    if libc.unshare(_NEW_NETWORK):
        if not _is_allowed_as_user() or libc.unshare(_NEW_USERS | _NEW_NETWORK):
            return "this system does not allow network namespaces"
        _stay(user, group)
    _raise_loopback()
    return None


def _is_allowed_as_user() -> bool:
    """Tried in a child: some systems refuse only halfway, from where there is no way back."""
    user, group = os.geteuid(), os.getegid()
    if child := os.fork():
        return os.waitpid(child, 0)[1] == 0
    try:
        if ctypes.CDLL(None).unshare(_NEW_USERS | _NEW_NETWORK) == 0:
            _stay(user, group)
            _raise_loopback()
            os._exit(0)
    finally:
        os._exit(1)


def _stay(user: int, group: int) -> None:
    """Keeps our own ids in the new namespace of users."""
    for name, text in (
        ("setgroups", "deny"),
        ("uid_map", f"{user} {user} 1"),
        ("gid_map", f"{group} {group} 1"),
    ):
        Path("/proc/self", name).write_text(text)


def _raise_loopback() -> None:
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SET_FLAGS, struct.pack("16sH22x", b"lo", _UP))
