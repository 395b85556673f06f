"""Typed clients for the HTTP API. Their only dependency is httpx."""

from armlane.client.asynchronous import AsyncClient
from armlane.client.blocking import Client
from armlane.client.errors import ApiError, ApiInputError, ApiUnavailableError

__all__ = ["ApiError", "ApiInputError", "ApiUnavailableError", "AsyncClient", "Client"]
