"""Calls to a shardplan server."""

import dataclasses
import json
import os
import random
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self, TypeVar

import grpc
from google.protobuf import json_format
from google.protobuf.message import Message

from shardplan import v1
from shardplan.errors import InvalidArgumentError, from_rpc_error

_FIRST_PAUSE_SECONDS = 0.1
_LONGEST_PAUSE_SECONDS = 5.0
# A server that is closing its port cancels a call that is still arriving.
_RETRIED = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED)
_HEALTHY_REPLICAS_IN_TURN = json.dumps(
    {"loadBalancingConfig": [{"round_robin": {}}], "healthCheckConfig": {"serviceName": ""}}
)

_Response = TypeVar("_Response", bound=Message)


@dataclasses.dataclass(frozen=True)
class Tls:
    """Paths of PEM files. Without `ca`, gRPC's public roots are trusted.

    `cert` and `key` identify the client, to a server that asks for that. `server_name` is the name
    in the server's certificate, by default the address's host.
    """

    ca: str | os.PathLike[str] | None = None
    cert: str | os.PathLike[str] | None = None
    key: str | os.PathLike[str] | None = None
    server_name: str = ""

    def credentials(self) -> grpc.ChannelCredentials:
        if (self.cert is None) != (self.key is None):
            raise ValueError("Tls takes cert and key together")
        paths = (self.ca, self.key, self.cert)
        return grpc.ssl_channel_credentials(
            *(None if path is None else Path(path).read_bytes() for path in paths)
        )


class Client:
    """Connections to the healthy servers at `address`, past any HTTP proxy. Threads may share it.

    A request is its message, or a dict in the API's JSON form. A call that gets UNAVAILABLE or
    CANCELLED is tried up to `retries` more times, after growing pauses. `timeout` is in seconds and
    covers all of a call's attempts. Failures raise `PlannerError`.
    """

    def __init__(
        self,
        address: str = "127.0.0.1:50051",
        *,
        timeout: float = 60.0,
        retries: int = 6,
        tls: Tls | None = None,
        channel_options: Mapping[str, int | str] | None = None,
    ) -> None:
        self.address = address
        self._timeout = timeout
        self._retries = retries
        options = {
            "grpc.max_receive_message_length": -1,
            "grpc.enable_http_proxy": 0,
            "grpc.service_config": _HEALTHY_REPLICAS_IN_TURN,
            **({"grpc.default_authority": tls.server_name} if tls and tls.server_name else {}),
            # Otherwise retries fail on the last connection's error without making a new one.
            "grpc.initial_reconnect_backoff_ms": 100,
            "grpc.max_reconnect_backoff_ms": 1000,
            **(channel_options or {}),
        }.items()
        self._channel = (
            grpc.secure_channel(address, tls.credentials(), list(options))
            if tls
            else grpc.insecure_channel(address, list(options))
        )

    def partition(
        self, request: v1.PartitionRequest | dict[str, Any], *, timeout: float | None = None
    ) -> v1.PartitionResponse:
        """Splits a model into parts and places them on devices."""
        payload = _serialize(request, v1.PartitionRequest)
        return self._call("Partition", payload, v1.PartitionResponse, timeout)

    def redistribute(
        self, request: v1.RedistributeRequest | dict[str, Any], *, timeout: float | None = None
    ) -> v1.RedistributeResponse:
        """Plans how to move tensors from one layout to another."""
        payload = _serialize(request, v1.RedistributeRequest)
        return self._call("Redistribute", payload, v1.RedistributeResponse, timeout)

    def autotune(
        self, request: v1.AutoTuneRequest | dict[str, Any], *, timeout: float | None = None
    ) -> v1.AutoTuneResponse:
        """Finds the fastest parallelism that fits, and sizes the input pipeline."""
        payload = _serialize(request, v1.AutoTuneRequest)
        return self._call("AutoTune", payload, v1.AutoTuneResponse, timeout)

    def close(self) -> None:
        self._channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _call(
        self, method: str, payload: bytes, response_type: type[_Response], timeout: float | None
    ) -> _Response:
        call: grpc.UnaryUnaryMultiCallable[bytes, _Response] = self._channel.unary_unary(
            f"/shardplan.v1.Planner/{method}", response_deserializer=response_type.FromString
        )
        deadline = time.monotonic() + (self._timeout if timeout is None else timeout)
        retries_left = self._retries
        longest_pause = _FIRST_PAUSE_SECONDS
        while True:
            try:
                return call(payload, timeout=deadline - time.monotonic())
            except grpc.RpcError as error:
                # Ranks often share a seed, and must not all come back at once.
                pause = longest_pause * random.SystemRandom().uniform(0.5, 1)
                if (
                    error.code() not in _RETRIED
                    or retries_left <= 0
                    or time.monotonic() + pause >= deadline
                ):
                    raise from_rpc_error(error) from None
            time.sleep(pause)
            retries_left -= 1
            longest_pause = min(2 * longest_pause, _LONGEST_PAUSE_SECONDS)


def _serialize(request: Message | dict[str, Any], message_type: type[Message]) -> bytes:
    if isinstance(request, dict):
        try:
            request = json_format.ParseDict(request, message_type())
        except json_format.ParseError as error:
            raise InvalidArgumentError(str(error), grpc.StatusCode.INVALID_ARGUMENT) from None
    if not isinstance(request, message_type):
        raise TypeError(f"expected a {message_type.__name__}, not {type(request).__name__}")
    return request.SerializeToString()
