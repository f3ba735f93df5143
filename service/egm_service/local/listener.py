"""The API's listening socket."""

import socket
from ipaddress import ip_address

from egm_service.local import StartError


def listen(host: str, port: int, *, keyed: bool) -> socket.socket:
    try:
        family, _, _, _, address = socket.getaddrinfo(
            host or None, port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE
        )[0]
        _check_address(str(address[0]), keyed)
        listener = socket.create_server(address[:2], family=family, backlog=4096)
    except OSError as error:
        raise StartError(
            f"Cannot listen on {host} port {port}: {error.strerror}. "
            "Choose another --port or --host."
        ) from None
    # Connections inherit this. Without it, every answer's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def check_exposure(listener: socket.socket, *, keyed: bool) -> None:
    _check_address(listener.getsockname()[0], keyed)


def _check_address(address: str, keyed: bool) -> None:
    if not (keyed or ip_address(address).is_loopback):
        raise StartError(
            f"Other machines could reach {address}, so it needs API keys. Set EGM_API_KEYS or "
            "EGM_API_KEY_FILE, or listen on 127.0.0.1."
        )


def url_of(listener: socket.socket) -> str:
    """Where a client on this machine reaches it."""
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
