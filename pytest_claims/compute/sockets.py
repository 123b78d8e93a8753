"""Decides whether a call has asked a server whose answers cannot be observed."""

import os
from collections.abc import Collection

_BOUND, _CONNECTED = "bound ", "connected "
# Name services, logging, authentication, the desktop and GPU drivers. `@` is an abstract address.
_SYSTEM_ADDRESSES = (
    *(
        f"{directory}/{name}"
        for directory in ("/run", "/var/run")
        for name in (
            *("nscd/", "nslcd/", "systemd/", "dbus/", "avahi-daemon/", "samba/", "munge/"),
            *("slurm", "nvidia-", "mDNSResponder", "syslog", ".heim_org"),
        )
    ),
    *("/dev/log", "/var/lib/sss/", "/tmp/.X11-unix/", "/tmp/.ICE-unix/", "/tmp/nvidia-mps/"),
    *("@/tmp/.X11-unix/", "@/tmp/.ICE-unix/", "@/tmp/dbus-", "@cuda-", "@nvidia"),
)
_SYSTEM_NAMES = ("bus", "wayland-0", "native", "S.gpg-agent")


def make_socket_event(address: str, *, is_bind: bool) -> str | None:
    """Return the trace event for binding or connecting a Unix socket, or None if it has none.

    `address` is an absolute path, or `@` and an abstract name.
    """
    if is_bind:
        return _BOUND + address
    is_system = address.startswith(_SYSTEM_ADDRESSES) or (
        address.startswith("/run/user/") and os.path.basename(address) in _SYSTEM_NAMES
    )
    exists = address.startswith("@") or os.path.exists(address)
    return _CONNECTED + address if exists and not is_system else None


def has_used_server(events: Collection[str]) -> bool:
    """Return whether a trace's `events` show a connection to a server that it did not start."""
    addresses = (event.removeprefix(_CONNECTED) for event in events if event.startswith(_CONNECTED))
    return ("connected" in events and "listened" not in events) or any(
        _BOUND + address not in events for address in addresses
    )
