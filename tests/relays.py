"""A bad link for tests: a TCP relay on loopback."""

import contextlib
import select
import socket
import socketserver
import threading


@contextlib.contextmanager
def cutting_relay(port, cut_every):
    """Yields the URL of a relay to that port, which cuts each connection after so many bytes."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)) as broker:
                others, left = {self.request: broker, broker: self.request}, cut_every
                for end in others:
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                while left and (data := (end := select.select(others, [], [])[0][0]).recv(left)):
                    others[end].sendall(data)
                    left -= len(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        try:
            yield f"mqtt://127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()
