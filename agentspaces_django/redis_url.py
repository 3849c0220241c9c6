"""The forms of REDIS_URL: one server, a primary that Sentinels watch, or a cluster."""

import re
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, urlencode, urlsplit

Node = tuple[str, int]

_FORM = re.compile(
    r"(?P<scheme>rediss?)(?:\+(?P<kind>sentinel|cluster))?://"
    r"(?P<login>[^/?#\s]*@)?(?P<hosts>[^/?#@\s]*)(?P<path>/[^?#\s]*)?(?:\?(?P<query>[^#\s]*))?"
    r"|unix://(?P<unix_login>[^/?#\s]*@)?(?P<socket>/[^?#\s]+)(?:\?(?P<unix_query>[^#\s]*))?"
)
# redis-py would take any other path for database 0.
_PATHS = {
    "server": re.compile(r"/?(?P<db>\d*)/?"),
    "sentinel": re.compile(r"/(?P<service>[\w.\-]+)(?:/(?P<db>\d*))?"),
    "cluster": re.compile(r"/?0?"),
}
_EXAMPLES = {
    "server": "redis://host:6379/0, rediss://..., unix://..., redis+sentinel://... or redis+cluster://...",
    "sentinel": "redis+sentinel://host1:26379,host2:26379/service/0",
    "cluster": "redis+cluster://host1:6379,host2:6379 (a cluster has only database 0)",
}


@dataclass(frozen=True)
class RedisUrl:
    kind: str  # server, socket, sentinel or cluster
    nodes: tuple[Node, ...] = ()
    socket: str = ""
    service: str = ""
    db: int = 0
    tls: bool = False
    login: str = field(default="", repr=False)  # "user:password@", still percent-encoded
    options: dict[str, str] = field(default_factory=dict, repr=False)  # For redis-py's connections.
    sentinel_login: dict[str, str] = field(default_factory=dict, repr=False)

    def __str__(self) -> str:
        """Without its passwords."""
        if self.socket:
            return f"unix://{self.socket}"
        hosts = ",".join(map(netloc, self.nodes))
        if self.kind == "cluster":
            return f"{self.scheme}+cluster://{hosts}"
        if self.kind == "sentinel":
            return f"{self.scheme}+sentinel://{hosts}/{self.service}/{self.db}"
        return f"{self.scheme}://{hosts}/{self.db}"

    @property
    def scheme(self) -> str:
        return "rediss" if self.tls else "redis"

    @property
    def tls_options(self) -> dict[str, str]:
        return {name: value for name, value in self.options.items() if name.startswith("ssl_")}

    def at(self, node: Node | None = None) -> str:
        """The URL that redis-py takes for one server: by default, the first that is named."""
        if self.socket:
            return f"unix://{self.login}{self.socket}?{urlencode({**self.options, 'db': self.db})}"
        return (
            f"{self.scheme}://{self.login}{netloc(node or self.nodes[0])}/{self.db}?{urlencode(self.options)}"
        )


def netloc(node: Node) -> str:
    host, port = node
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _node(text: str, default_port: int) -> Node:
    parts = urlsplit(f"//{text}")
    if parts.port == 0:
        raise ValueError
    return parts.hostname or "localhost", parts.port or default_port


def _read(found: re.Match[str], kind: str) -> RedisUrl:
    options = dict(parse_qsl(found["query"] or found["unix_query"] or ""))
    for name in ("protocol", "decode_responses"):  # The variable may be shared with other clients.
        options.pop(name, None)
    if found["socket"]:
        db, login = int(options.pop("db", 0)), found["unix_login"] or ""
        return RedisUrl("socket", socket=found["socket"], db=db, login=login, options=options)
    path, hosts = _PATHS[kind].fullmatch(found["path"] or ""), found["hosts"].split(",")
    if not path or (len(hosts) > 1 if kind == "server" else not all(hosts)):
        raise ValueError
    db = int(options.pop("db", path.groupdict().get("db") or 0))
    if db and kind == "cluster":
        raise ValueError
    sentinel_login = {
        name: options.pop(f"sentinel_{name}")
        for name in ("username", "password")
        if kind == "sentinel" and f"sentinel_{name}" in options
    }
    return RedisUrl(
        kind,
        tuple(_node(each, 26379 if kind == "sentinel" else 6379) for each in hosts),
        service=path.groupdict().get("service", ""),
        db=db,
        tls=found["scheme"] == "rediss",
        login=found["login"] or "",
        options=options,
        sentinel_login=sentinel_login,
    )


def parse(url: object) -> RedisUrl:
    """Its ValueError describes what was expected, and never quotes the URL, which may hold a password."""
    found = _FORM.fullmatch(url) if isinstance(url, str) else None
    kind = (found and found["kind"]) or "server"
    try:
        if not found:
            raise ValueError
        read = _read(found, kind)
    except ValueError:
        raise ValueError(f"a URL such as {_EXAMPLES[kind]}, with its password percent-encoded") from None
    if read.tls_options and not read.tls:
        raise ValueError("a URL that starts with rediss, as it has ssl_ options")
    return read
