"""An OpenID provider on loopback."""

import base64
import json
import secrets
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote_plus

import jwt
from cryptography.hazmat.primitives.asymmetric import ec

SECRET = "a secret: with+odd/characters"
EVERYTHING = "openid aspace:space-write aspace:space-take:work"


def _jwk(key, algorithm):
    return jwt.get_algorithm_by_name(algorithm).to_jwk(key, as_dict=True)


class Issuer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.issued, self.down = [], [], set()
        self.scope, self.life = EVERYTHING, 600
        self.open = threading.Event()
        self.open.set()
        self.roll_over()

    def roll_over(self, key=None, algorithm="ES256"):
        self.key, self.algorithm = key or ec.generate_private_key(ec.SECP256R1()), algorithm
        self.kid = secrets.token_hex(4)
        jwk = _jwk(self.key.public_key(), algorithm)
        self.keys = [{"kty": "unheard of"}, jwk | {"kid": self.kid}]

    def token(self, peer, key=None, algorithm=None, **changes):
        now = time.time()
        claims = {"iss": self.url, "aud": "fleet", "sub": peer, "iat": now, "exp": now + self.life}
        claims = {name: v for name, v in (claims | {"scope": self.scope} | changes).items() if v is not None}
        algorithm = algorithm or self.algorithm
        key = None if algorithm == "none" else jwt.PyJWK(_jwk(key or self.key, algorithm), algorithm)
        self.issued.append(jwt.encode(claims, key, algorithm, {"kid": self.kid}))
        return self.issued[-1]


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def do_GET(self):
        issuer = self.server
        discovery = {"issuer": issuer.url, "jwks_uri": f"{issuer.url}/keys"}
        self._send(200, {"keys": issuer.keys} if self.path == "/keys" else discovery)

    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        client, secret = map(
            unquote_plus, base64.b64decode(self.headers["Authorization"][6:]).decode().split(":")
        )
        if secret != SECRET or form["grant_type"] != "client_credentials":
            self._send(401, {"error": f"{secret} is wrong"})
        else:
            self._send(
                200, {"access_token": self.server.token(client, scope=form.get("scope", self.server.scope))}
            )

    def _send(self, status, body):
        self.server.requests.append(self.path)
        self.server.open.wait(20)
        self.send_response(503 if self.path in self.server.down else status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())
