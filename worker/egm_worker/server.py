"""What egm needs of a Redis server, and what its errors mean."""

import contextlib
import re
from typing import Any
from urllib.parse import urlsplit

import redis
from redis import exceptions
from redis.backoff import NoBackoff
from redis.connection import parse_url
from redis.retry import Retry

PREFIX = "egm:"
# Celery's control channel. It subscribes by pattern, and Redis allows only the very same pattern.
_CONTROL = f"{PREFIX}celery.pidbox"
RIGHTS = f"~egm:* resetchannels &egm:* &{_CONTROL} +@all -@dangerous +info"

_OLDEST = (6, 2)
# The commands that the scripts, the store and Celery use, by their least number of arguments.
_COMMANDS = {
    0: "info ping time",
    1: "del exists get hgetall hlen hvals llen lpop persist pttl scan scard smembers "
    "subscribe unlink zcard zpopmin",
    2: "brpop evalsha hdel hexists hget hmget hstrlen lpush pexpire publish rename rpush sadd set "
    "sismember srem zrem zscore",
    3: "hincrby hincrbyfloat hset hsetnx lrange zadd zcount zincrby zrange zrangebyscore "
    "zremrangebyscore zrevrangebyscore",
}
_PASSING = re.compile(r"\b(BUSY|LOADING|MISCONF|MASTERDOWN|NOREPLICAS|OOM|READONLY|TRYAGAIN)\b")


class UnsuitableError(Exception):
    """A setting, or the server that it names, cannot work."""


def url_options(url: str) -> dict[str, Any]:
    """The one reading of EGM_REDIS_URL, which is redis-py's. No error quotes the URL."""
    if not url.startswith(("redis://", "rediss://", "unix://")):
        raise ValueError("must begin with redis://, rediss:// or unix://")
    try:
        options: dict[str, Any] = parse_url(url)  # type: ignore[no-untyped-call]
    except ValueError:
        raise ValueError(
            "has a port or an option that cannot be read. Percent-encode a password's / ? and #"
        ) from None
    if url.startswith("unix://"):
        if "path" not in options:
            raise ValueError("must have the socket's path")
    elif not re.fullmatch("/?[0-9]*/?", urlsplit(url).path):
        raise ValueError("may have only a database's number as its path")
    if "decode_responses" in options:
        raise ValueError("cannot have decode_responses")
    try:
        redis.ConnectionPool(**options).make_connection()
    except (TypeError, redis.RedisError):
        raise ValueError("has an option that redis-py does not take with this scheme") from None
    return options


def client_for(url: str, patience: float) -> Any:
    # One immediate retry replaces a connection that a restart has left dead. Every script may be
    # repeated safely.
    retry = Retry(NoBackoff(), 1, (exceptions.ConnectionError,))
    options: dict[str, Any] = {
        "socket_timeout": patience,
        "socket_connect_timeout": 2,
        "retry": retry,
    }
    return redis.Redis.from_pool(redis.ConnectionPool(**(options | url_options(url))))


def is_full(error: redis.RedisError) -> bool:
    return isinstance(error, exceptions.OutOfMemoryError)


def will_pass(error: redis.RedisError) -> bool:
    """Whether the same command may work later."""
    waiting = (exceptions.ConnectionError, exceptions.TimeoutError, exceptions.ReadOnlyError)
    return isinstance(error, waiting) or is_full(error) or bool(_PASSING.search(str(error)))


def cause_of(error: Exception) -> str:
    """Redis's own words, without any arguments that it quotes."""
    return f"{type(error).__name__}: {str(error).partition('with args')[0][:200]}"


def check_server(url: str) -> None:
    """A server that is away may come later, so only one that answers can be refused."""
    with client_for(url, 2) as client:
        try:
            if missing := _forbidden(client):
                raise UnsuitableError(
                    f"The Redis user may not use {', '.join(missing)} on egm's keys and channels. "
                    f"Give it these rights: {RIGHTS}"
                )
            _check_info(client.info())
        except redis.RedisError as error:
            refused = isinstance(error, exceptions.AuthenticationError)
            if refused or not will_pass(error) or "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise UnsuitableError(
                    f"The server at EGM_REDIS_URL cannot be used. {cause_of(error)}"
                ) from None


def _forbidden(client: Any) -> list[str]:
    """A transaction checks each command's rights as it queues it. This one is never run."""
    name = f"{PREFIX}probe"
    commands = [("script", "load", ""), ("memory", "usage", name), ("psubscribe", _CONTROL)] + [
        (command, *([name, 0] if command == "evalsha" else [name] * count))
        for count, names in _COMMANDS.items()
        for command in names.split()
    ]
    missing = []
    connection = client.connection_pool.get_connection()
    try:
        connection.send_command("MULTI")
        connection.read_response()
        for command in commands:
            connection.send_command(*command)
            with contextlib.suppress(exceptions.ResponseError):  # Such as that Redis is full.
                try:
                    connection.read_response()
                except exceptions.NoPermissionError:
                    missing.append(str(command[0]).upper())
    finally:
        connection.disconnect()
        client.connection_pool.release(connection)
    return missing


def _check_info(info: dict[str, Any]) -> None:
    version = str(info.get("redis_version", "7.0"))
    if tuple(map(int, version.split(".")[:2])) < _OLDEST:
        raise UnsuitableError(f"egm needs Redis 6.2 or later, or Valkey, and this is {version}.")
    if info.get("cluster_enabled"):
        raise UnsuitableError("Redis Cluster is not supported. Use a single server.")
    if info.get("maxmemory") and (policy := info.get("maxmemory_policy", "")).startswith("allkeys"):
        raise UnsuitableError(
            f"With maxmemory-policy {policy}, Redis deletes jobs and results. Set it to noeviction."
        )
