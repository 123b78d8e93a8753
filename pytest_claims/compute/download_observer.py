"""Traces downloads in a clean process, to tell them from the outputs that its code computes.

The hooks are installed at the first host name lookup, so a call that stays offline pays nothing.
"""

import hashlib
import os
import re
import socket
import sys
import traceback
from collections.abc import Callable, Iterator
from functools import cache, partial, wraps
from typing import Any

from pytest_claims.cache.muting import muted
from pytest_claims.cache.places import owner_of

type Report = Callable[..., None]

_DOWNLOAD_FUNCTION = re.compile(r"download|^_?fetch_|retrieve|extract|unpack|decompress")


def observe_downloads(report: Report) -> None:
    """Call `report` with a fact for each file or response body that this process downloads."""
    getaddrinfo, install_hooks = socket.getaddrinfo, cache(partial(_install_hook, report))

    @wraps(getaddrinfo)
    def look_up_host(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        for client in (None, *_HTTP_READERS.keys() & sys.modules.keys()):
            install_hooks(client)
        return getaddrinfo(*args, **kwargs)

    socket.getaddrinfo = look_up_host


def _install_hook(report: Report, client: str | None) -> None:
    if client is None:
        sys.addaudithook(partial(_report_library_download, report))
        return
    class_name, method_name, wrap = _HTTP_READERS[client]
    response_class = getattr(sys.modules[client], class_name)
    method = getattr(response_class, method_name)
    setattr(response_class, method_name, wraps(method)(wrap(method, report)))


def _report_library_download(report: Report, event: str, args: tuple[Any, ...]) -> None:
    """Report a write if a library's download function was called after the last project frame."""
    if event == "open" and args[2] & os.O_ACCMODE != os.O_RDONLY:
        path = args[0]
    elif event == "os.rename":
        path = args[1]
    else:
        return
    if muted.depth or isinstance(path, int):
        return
    with muted:
        for frame, _ in traceback.walk_stack(sys._getframe(1)):
            file = frame.f_code.co_filename
            if not file.startswith("<") and owner_of(file) == "user":
                return
            if _DOWNLOAD_FUNCTION.search(frame.f_code.co_name):
                report("downloaded path", os.path.abspath(os.fsdecode(path)))
                return


def _wrap_read(read: Callable[..., bytes], report: Report) -> Callable[..., bytes]:
    def read_and_hash(response: Any, *args: Any, **kwargs: Any) -> bytes:
        block = read(response, *args, **kwargs)
        (digest := vars(response).setdefault("_body_digest", hashlib.sha256())).update(block)
        if response._method == "GET" and response.isclosed():
            report("downloaded digest", digest.hexdigest()[:16])
        return block

    return read_and_hash


def _wrap_iterator(
    iterate: Callable[..., Iterator[Any]], report: Report
) -> Callable[..., Iterator[Any]]:
    def hash_blocks(response: Any, blocks: Iterator[Any]) -> Iterator[Any]:
        digest = hashlib.sha256()
        for block in blocks:
            digest.update(block.encode(errors="replace") if isinstance(block, str) else block)
            yield block
        request = vars(response).get("request") or vars(response).get("_request")
        if getattr(request, "method", None) == "GET":
            report("downloaded digest", digest.hexdigest()[:16])

    return lambda response, *args, **kwargs: hash_blocks(
        response, iterate(response, *args, **kwargs)
    )


# By module: its response class, and the method through which each response's body is read.
_HTTP_READERS: dict[str, tuple[str, str, Callable[[Any, Report], Callable[..., Any]]]] = {
    "http.client": ("HTTPResponse", "read", _wrap_read),
    "requests.models": ("Response", "iter_content", _wrap_iterator),
    "httpx._models": ("Response", "iter_bytes", _wrap_iterator),
}
