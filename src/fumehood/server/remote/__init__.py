"""TO BE WRITTEN."""

from fastapi import FastAPI


def install(app: FastAPI) -> None:
    pass
