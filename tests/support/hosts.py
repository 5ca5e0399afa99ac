"""A server on loopback that stands in for hosted providers, under their own addresses.

A command reaches it as its HTTPS proxy, and it answers inside each tunnel by itself.
"""

import ssl

import trustme

from tests.support.server import Server, _Handler


class _Tunnel(_Handler):
    def do_CONNECT(self):
        self.send_response(200)
        self.end_headers()
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        self.server.authority.issue_cert(self.path.rpartition(":")[0]).configure_cert(tls)
        self.request = tls.wrap_socket(self.connection, server_side=True)
        self.setup()
        self.close_connection = False

    def finish(self):
        super().finish()
        self.request.close()


class Hosts(Server):
    def __init__(self, evals):
        self.authority = trustme.CA()
        super().__init__()
        self.RequestHandlerClass = _Tunnel
        self.authority.cert_pem.write_to_path(trusted := str(evals.home / "authority.pem"))
        evals.env |= {"HTTPS_PROXY": self.address, "SSL_CERT_FILE": trusted, "https_proxy": None}
        evals.env["OPENAI_BASE_URL"] = None

    @property
    def urls(self):
        return [request.headers["host"] + request.path for request in self.requests]
