"""A FastAPI route that takes nothing and does nothing: the yardstick."""

from fastapi import FastAPI

app = FastAPI()


@app.post("/empty", response_model=None)
async def empty() -> dict[str, str]:
    return {}
