"""Loopback ports for servers that start later, or that stop and start again."""

import atexit
import socket

LOOPBACK = "127.0.0.1"
# Below the ephemeral range, so the kernel never assigns one of them to an outgoing connection.
RESERVABLE_PORTS = range(20_000, 32_000)


def reserve_port():
    """Return a free TCP port that no other test process can reserve until this one exits.

    The reservation is a UDP socket on the same port number. It excludes other reservations,
    and leaves the TCP port for the server to bind.
    """
    for port in RESERVABLE_PORTS:
        reservation = socket.socket(type=socket.SOCK_DGRAM)
        try:
            reservation.bind((LOOPBACK, port))
            socket.create_server((LOOPBACK, port)).close()
        except OSError:
            reservation.close()
        else:
            atexit.register(reservation.close)
            return port
    raise RuntimeError(f"no free port in {RESERVABLE_PORTS}")
