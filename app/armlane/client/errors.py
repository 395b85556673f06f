"""The errors that the clients raise."""

from armlane.errors import ArmlaneError, ErrorCode, InputError, UnavailableError


class ApiError(ArmlaneError):
    """A failed call. `code`, `field` and `cause` are those of the reply's `error` object."""

    def __init__(
        self,
        cause: str,
        field: str | None = None,
        code: ErrorCode | None = None,
        *,
        status: int | None = None,
        operation: str = "",
    ) -> None:
        super().__init__(cause, field, code)
        self.status = status
        """The HTTP status, or None if there was no reply."""
        self.operation = operation
        """The method and path, such as `POST /recommend`."""

    def __str__(self) -> str:
        if self.status is None:
            return super().__str__()
        return f"{self.operation} got {self.status}: {super().__str__()}"


class ApiInputError(ApiError, InputError):
    """The request could not be encoded, or the service refused it with a 4xx status."""


class ApiUnavailableError(ApiError, UnavailableError):
    """The service was unreachable or replied with a 5xx status."""
