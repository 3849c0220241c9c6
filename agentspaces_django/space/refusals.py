"""What an error from Redis means: wait for it to pass, or correct the set-up."""

from redis import exceptions as errors

from ..exceptions import Misconfigured, RedisUnavailable
from .address import Address

_PASSING = (
    errors.ConnectionError,
    errors.TimeoutError,
    errors.ReadOnlyError,
    errors.TryAgainError,
    errors.ClusterDownError,
    errors.AskError,
    OSError,
)
_PASSING_REPLIES = ("BUSY", "MISCONF", "NOREPLICAS", "UNBLOCKED", "WAIT cannot be used with replica")

# How Redis 7.0, and then later versions, begin when an ACL stops a script.
_DENIED_IN_SCRIPT = ("The user executing the script", "ACL failure in script")


def passes(error: Exception) -> bool:
    return isinstance(error, _PASSING) or str(error).startswith(_PASSING_REPLIES)


def _advice(address: Address, error: Exception) -> str | None:
    said = str(error)
    if isinstance(error, errors.AuthenticationError):
        return f"refused this user: {said} Check AGENTSPACES['REDIS_URL']."
    if isinstance(error, errors.NoPermissionError) or said.startswith(_DENIED_IN_SCRIPT):
        return f"refused this user: {said}. Give the user of AGENTSPACES['REDIS_URL'] the fleet's ACL rules."
    if said.startswith(("DB index", "SELECT is not allowed")):
        return "has no such database. Correct AGENTSPACES['REDIS_URL']."
    if "CERTIFICATE_VERIFY_FAILED" in said:
        return (
            f"has a certificate that is not trusted ({said}). For a private CA, end "
            f"AGENTSPACES['REDIS_URL'] with ?ssl_ca_certs=/path/to/ca.pem."
        )
    if isinstance(error, errors.MovedError) and address.url.kind != "cluster":
        return "is a node of a cluster. Start AGENTSPACES['REDIS_URL'] with redis+cluster://."
    if "Cluster mode is not enabled" in said:
        return (
            "did not list its slots. If it is not a cluster, take +cluster out of AGENTSPACES['REDIS_URL']. "
            "If it is, allow its user +cluster|slots."
        )
    if said.startswith("unknown command") and "EVAL" in said:
        return "runs no scripts. If it is a Sentinel, start AGENTSPACES['REDIS_URL'] with redis+sentinel://."
    if "unexpected symbol near '#'" in said:
        return "is too old. Upgrade it to Redis 7.0 or later, or to Valkey."
    return None


def raise_if_misconfigured(address: Address, error: Exception) -> None:
    if advice := _advice(address, error):
        raise Misconfigured(f"Redis at {address} {advice}") from error


def unavailable(address: Address, error: Exception) -> RedisUnavailable:
    if type(error) is errors.AskError:
        return RedisUnavailable(
            f"Redis at {address} is moving the group to another shard. Try again when that has finished."
        )
    return RedisUnavailable(
        f"Redis at {address} is unavailable ({str(error) or 'no answer in time'}). "
        f"Start it, or correct AGENTSPACES['REDIS_URL']."
    )
