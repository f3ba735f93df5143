"""What egm needs of a Redis server, and what its errors mean."""

import contextlib
import re
from typing import Any

import redis
from redis import exceptions

from egm_worker.failover import client_for

PREFIX = "egm:"
# Celery's control channel. It subscribes by pattern, and Redis allows only the very same pattern.
_CONTROL = f"{PREFIX}celery.pidbox"
RIGHTS = f"~egm:* resetchannels &egm:* &{_CONTROL} +@all -@dangerous +info"

_OLDEST = (6, 2)
# The commands that the scripts, the store and Celery use, by their least number of arguments.
_COMMANDS = {
    0: "info ping time",
    1: "del exists get hgetall hkeys hlen hvals llen lpop persist pttl scan scard smembers "
    "subscribe unlink zcard zpopmin",
    2: "brpop evalsha hdel hexists hget hmget hscan hstrlen lpush pexpire publish rename "
    "rpush sadd set sismember srandmember srem sscan zrem zscan zscore",
    3: "hincrby hincrbyfloat hset hsetnx lrange zadd zcount zincrby zrange zrangebyscore "
    "ltrim zrangebylex zremrangebyscore zrevrangebyscore",
}
_WAITING = (
    exceptions.ConnectionError,
    exceptions.TimeoutError,
    exceptions.ReadOnlyError,
    exceptions.NoScriptError,  # It was loaded, and then another server took over.
)
_PASSING = re.compile(r"\b(BUSY|LOADING|MISCONF|MASTERDOWN|NOREPLICAS|OOM|READONLY|TRYAGAIN)\b")


class UnsuitableError(Exception):
    """A setting, or the server that it names, cannot work."""


def is_full(error: redis.RedisError) -> bool:
    return isinstance(error, exceptions.OutOfMemoryError)


def will_pass(error: redis.RedisError) -> bool:
    """Whether the same command may work later."""
    return isinstance(error, _WAITING) or is_full(error) or bool(_PASSING.search(str(error)))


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


def weaknesses_of(client: Any) -> list[str]:
    """The settings by which this server can lose work that the service has accepted."""
    if not client.info("persistence").get("aof_enabled", True):
        return ["With appendonly no, a restart of Redis loses jobs and results. Set it to yes."]
    if client.get_connection_kwargs().get("username"):  # RIGHTS leave CONFIG out.
        return []
    with contextlib.suppress(exceptions.ResponseError):  # So do most managed servers.
        if (when := client.config_get("appendfsync").get("appendfsync", "always")) != "always":
            return [
                f"With appendfsync {when}, a power cut loses the latest jobs. Set it to always."
            ]
    return []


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
