"""EGM_REDIS_URL: one server, or the Sentinels that know which is the primary."""

import re
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

import redis
from redis.connection import parse_url

_SENTINEL_PORT = 26379
_SENTINEL_SECONDS = 1.0  # After which the next Sentinel is asked.
_WITH_SENTINELS = re.compile(r"(rediss?)\+sentinel://([^/?#]*@)?([^/?#]*)(?:/([^/?#]*))?(.*)", re.S)
_SCHEMES = ("redis://", "rediss://", "unix://")


class Sentinels(NamedTuple):
    addresses: list[tuple[str, int]]
    service: str
    options: dict[str, Any]  # For the connections to the Sentinels themselves.


class Address(NamedTuple):
    options: dict[str, Any]  # As redis-py's ConnectionPool takes them.
    sentinels: Sentinels | None = None

    @property
    def is_unix(self) -> bool:
        return "path" in self.options

    @property
    def has_tls(self) -> bool:
        return self.options.get("connection_class") is redis.SSLConnection


def read_url(url: str) -> Address:
    """The one reading of EGM_REDIS_URL, which is redis-py's. No error quotes the URL."""
    match = _WITH_SENTINELS.fullmatch(url)
    address = _with_sentinels(*match.groups("")) if match else Address(_options(url))
    if "decode_responses" in address.options:
        raise ValueError("cannot have decode_responses")
    try:
        redis.ConnectionPool(**address.options).make_connection()
    except (TypeError, redis.RedisError):
        raise ValueError("has an option that redis-py does not take with this scheme") from None
    return address


def _options(url: str) -> dict[str, Any]:
    if not url.startswith(_SCHEMES):
        raise ValueError(
            "must begin with redis://, rediss://, unix://, redis+sentinel:// or rediss+sentinel://"
        )
    try:
        options: dict[str, Any] = parse_url(url)  # type: ignore[no-untyped-call]
    except ValueError:
        raise _unreadable() from None
    if url.startswith("unix://"):
        if "path" not in options:
            raise ValueError("must have the socket's path")
    elif not re.fullmatch("/?[0-9]*/?", urlsplit(url).path):
        raise ValueError("may have only a database's number as its path")
    return options


def _with_sentinels(scheme: str, user: str, hosts: str, service: str, rest: str) -> Address:
    """SCHEME+sentinel://[USER:PASSWORD@]HOST[:PORT][,HOST[:PORT]...]/SERVICE[/DATABASE][?...]"""
    try:
        places = [urlsplit(f"//{host}") for host in hosts.split(",")]
        addresses = [(place.hostname or "", place.port or _SENTINEL_PORT) for place in places]
    except ValueError:
        raise _unreadable() from None
    if not (service and all(host for host, _ in addresses)):
        raise ValueError("must list the Sentinels and name their service, as in HOST,HOST/SERVICE")
    options = _options(f"{scheme}://{user}primary{rest}")
    del options["host"]
    own = {
        "username": options.pop("sentinel_username", None),
        "password": options.pop("sentinel_password", None),
        "socket_timeout": _SENTINEL_SECONDS,
        "socket_connect_timeout": _SENTINEL_SECONDS,
        "ssl": scheme == "rediss",
        **{name: value for name, value in options.items() if name.startswith("ssl_")},
    }
    return Address(options, Sentinels(addresses, unquote(service), own))


def _unreadable() -> ValueError:
    return ValueError(
        "has a port or an option that cannot be read. Percent-encode a password's / ? and #"
    )
