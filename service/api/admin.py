"""The admin API: cubes, audiences and the model. It is off until an admin key is set."""

from io import BytesIO
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Path, Query, Request, Response, Security
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import BaseModel, Field
from starlette.convertors import PathConvertor, register_url_convertor

from model.formats.cube import MAX_ID_LENGTH, Cube
from service import limits
from service.api.messages import read_body
from service.background import in_thread
from service.engine import Engine
from service.errors import ApiError, Cause
from service.ingest.npy import cube_from_npy
from service.storage import catalogue
from service.storage.audiences import Audiences
from service.storage.catalogue import StoredVideo, VideoFacts
from service.storage.cubes import Cubes
from service.storage.deployments import Deployments, ModelStatus

_Video = Annotated[str, Path(min_length=1, max_length=MAX_ID_LENGTH)]
_Key = Annotated[
    HTTPAuthorizationCredentials | None,
    Security(HTTPBearer(scheme_name="admin_key", auto_error=False)),
]
_BINARY = {"schema": {"type": "string", "format": "binary"}}
_UPLOAD = {"requestBody": {"required": True, "content": {"application/octet-stream": _BINARY}}}
_PICTURE: dict[int | str, dict[str, Any]] = {200: {"content": {"image/png": _BINARY}}}


class _Trial(BaseModel, extra="forbid"):
    """Other parameters are refused, or a mistyped `part` would give the model every session."""

    part: float | None = Field(None, gt=0, le=1, description="Try it on this part of sessions.")


class _AnyText(PathConvertor):
    """A video's id may hold slashes, and line breaks too."""

    regex = "(?s:.*)"


register_url_convertor("text", _AnyText())


def admin_routes(engine: Engine) -> APIRouter:
    async def check_key(key: _Key) -> None:
        engine.auth.check_admin(key.credentials if key else None)

    router = APIRouter(prefix="/admin", tags=["operators"], dependencies=[Depends(check_key)])
    _add_video_routes(router, engine)
    _add_model_routes(router, engine)
    return router


def _add_video_routes(router: APIRouter, engine: Engine) -> None:
    database, cubes = engine.database, Cubes(engine.database)

    def stored(video: str) -> StoredVideo:
        if not (found := StoredVideo(database, video)):
            raise ApiError(Cause.not_found, "there is no cube or audience under this id")
        return found

    @router.get("/videos")
    def list_videos() -> list[VideoFacts]:
        """The videos that have a cube or an audience."""
        return catalogue.survey(database)

    @router.get("/videos/{video:text}")
    def show_video(video: _Video) -> VideoFacts:
        return stored(video).facts()

    @router.get("/pictures/{video:text}", response_class=Response, responses=_PICTURE)
    def draw_video(video: _Video) -> Response:
        """A picture of the video's saliency over time."""
        stored(video).picture().save(png := BytesIO(), "PNG")
        return Response(png.getvalue(), media_type="image/png")

    @router.put("/videos/{video:text}", openapi_extra=_UPLOAD)
    async def put_cube(
        video: _Video,
        request: Request,
        fps: Annotated[float | None, Query(description="Maps a second, for a .npy.")] = None,
    ) -> VideoFacts:
        """Adds or replaces a cube, from a `.npy` of [maps, rows, columns] or a `.cube` file."""
        upload = await _read_upload(request)

        def store() -> VideoFacts:
            cubes.write(_cube(video, upload, fps))
            return stored(video).facts()

        facts = await in_thread(store)
        engine.cache_for(video).forget(video)
        return facts

    @router.delete("/videos/{video:text}", status_code=204)
    async def remove_cube(video: _Video) -> None:
        """Deletes the video's cube. Its audience stays."""
        if not await in_thread(cubes.remove, video):
            raise ApiError(Cause.not_found, "there is no cube under this id")
        engine.cache_for(video).forget(video)

    @router.delete("/audiences/{video:text}", status_code=204)
    async def reset_audience(video: _Video) -> None:
        """Forgets where the video's viewers have looked."""
        await in_thread(Audiences(database).reset, video)
        engine.cache_for(video).forget(video)


def _add_model_routes(router: APIRouter, engine: Engine) -> None:
    def deployments() -> Deployments:
        if engine.settings.model:
            raise ApiError(Cause.invalid, "this replica serves --model; replace that file instead")
        return Deployments(engine.database)

    @router.get("/model")
    def show_models() -> ModelStatus:
        return deployments().status()

    @router.put("/model", openapi_extra=_UPLOAD)
    async def deploy_model(request: Request, trial: Annotated[_Trial, Query()]) -> ModelStatus:
        """Checks a model file, and has every replica serve it."""
        upload = await _read_upload(request)
        await in_thread(deployments().deploy, upload, "the upload", trial.part)
        return await in_thread(show_models)

    @router.post("/model/promote")
    def promote_model() -> ModelStatus:
        """Gives the candidate all sessions."""
        deployments().promote()
        return show_models()

    @router.post("/model/rollback")
    def roll_back_model() -> ModelStatus:
        """Ends a trial. Without one, goes back to the model before the last deployment."""
        deployments().roll_back()
        return show_models()


def _cube(video: str, upload: bytes, fps: float | None) -> Cube:
    if upload.startswith(b"{"):
        cube = Cube.decode(upload)
        return Cube(cube.info.model_copy(update={"video": video}), cube.maps_SHW)
    if fps is None:
        raise ApiError(Cause.invalid, "say how many maps a second the .npy holds", "fps")
    return cube_from_npy(video, upload, fps)


async def _read_upload(request: Request) -> bytes:
    return await read_body(dict(request.headers.raw), request.receive, limits.UPLOAD_BYTES)
