"""A failed call, as an exception that carries the server's details."""

from collections.abc import Mapping
from typing import Any

import grpc
from google.rpc import error_details_pb2, status_pb2


class PlannerError(Exception):
    """A call failed.

    `field` is the path of the request's field at fault, and `reason` and `metadata` are those of
    the server's ErrorInfo. Each is empty where the server gave none.
    """

    def __init__(
        self,
        message: str,
        code: grpc.StatusCode = grpc.StatusCode.UNKNOWN,
        field: str = "",
        reason: str = "",
        metadata: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(message)
        self.code = code
        self.field = field
        self.reason = reason
        self.metadata = dict(metadata or {})


class InvalidArgumentError(PlannerError, ValueError):
    """A field is wrong."""


class NoPlanError(PlannerError):
    """It is proven that no plan exists."""


class LimitExceededError(PlannerError):
    """The request is over a limit, or the search gave up."""


class UnavailableError(PlannerError):
    """No attempt reached a server that would take the call."""


class DeadlineExceededError(PlannerError):
    """The call's time ran out."""


_CLASSES = {
    grpc.StatusCode.INVALID_ARGUMENT: InvalidArgumentError,
    grpc.StatusCode.FAILED_PRECONDITION: NoPlanError,
    grpc.StatusCode.RESOURCE_EXHAUSTED: LimitExceededError,
    grpc.StatusCode.UNAVAILABLE: UnavailableError,
    grpc.StatusCode.DEADLINE_EXCEEDED: DeadlineExceededError,
}


def from_rpc_error(error: grpc.RpcError) -> PlannerError:
    info = error_details_pb2.ErrorInfo()
    bad_request = error_details_pb2.BadRequest()
    trailers: Any = error.trailing_metadata() or ()
    status = status_pb2.Status.FromString(dict(trailers).get("grpc-status-details-bin", b""))
    for detail in status.details:
        detail.Unpack(info)
        detail.Unpack(bad_request)
    field = bad_request.field_violations[0].field if bad_request.field_violations else ""
    code = error.code()
    return _CLASSES.get(code, PlannerError)(
        error.details() or code.name, code, field, info.reason, info.metadata
    )
