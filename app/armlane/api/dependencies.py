"""FastAPI dependencies that the API and the dashboard share."""

from typing import Annotated

from fastapi import Depends, Request

from armlane.serving.container import ServiceContainer


# Asynchronous, because FastAPI would run a plain function in a thread.
async def get_services(request: Request) -> ServiceContainer:
    services: ServiceContainer = request.app.state.services
    return services


type ServiceDependency = Annotated[ServiceContainer, Depends(get_services)]
