"""The console's pages."""

from fastapi import APIRouter

from rubricstream_console.backend import Backend


def router(backend: Backend) -> APIRouter:
    return APIRouter(include_in_schema=False)
