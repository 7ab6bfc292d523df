"""TCP server sockets and port checks."""

import socket

from lexgan.errors import LexganError

LOOPBACK_HOST = "127.0.0.1"


def find_free_port() -> int:
    """Return a loopback port that is unused at the time of the call."""
    with socket.create_server((LOOPBACK_HOST, 0)) as server_socket:
        return int(server_socket.getsockname()[1])


def create_server_socket(host: str, port: int) -> socket.socket:
    """Return a listening socket. `host` may be an IPv4 or an IPv6 address."""
    address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
    return socket.create_server((host, port), family=address_family)


def require_free_port(port: int, option_name: str, host: str = LOOPBACK_HOST) -> None:
    """Raise LexganError if `port` cannot be bound. `option_name` is the CLI option that selects the port."""
    try:
        create_server_socket(host, port).close()
    except OSError as error:
        raise LexganError(
            f"can't listen on port {port}, so choose another with {option_name}: {error}"
        ) from None


def is_port_listening(port: int) -> bool:
    """Return whether a server accepts connections on the loopback `port`."""
    with socket.socket() as client_socket:
        return client_socket.connect_ex((LOOPBACK_HOST, port)) == 0
