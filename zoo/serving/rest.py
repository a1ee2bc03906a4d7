"""TensorFlow Serving's REST routes, health and metrics, on aiohttp."""

import asyncio
import functools

import prometheus_client as prometheus
from aiohttp import StreamReader, web
from aiohttp.typedefs import Handler
from google.protobuf.json_format import MessageToDict

from zoo.serving.json_tensors import parse_body, read_inputs, write_outputs
from zoo.serving.service import DEFAULT_SIGNATURE, Refusal, Service

_UPLOAD_SECONDS = 30


def rest_app(service: Service) -> web.Application:
    routes, app = _Routes(service), web.Application()
    app.middlewares.append(_json_errors)
    for choice in ("", r"/versions/{version:\d{1,18}}", r"/labels/{label:\w+}"):
        model = "/v1/models/{name:[^/:]+}" + choice
        app.router.add_get(model, routes.status)
        app.router.add_get(f"{model}/metadata", routes.metadata)
        app.router.add_post(f"{model}:predict", routes.predict)
    app.router.add_get("/health", routes.health)
    for path in ("/metrics", "/monitoring/prometheus/metrics"):
        app.router.add_get(path, routes.metrics)
    return app


@web.middleware
async def _json_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except Refusal as refusal:
        return web.json_response({"error": str(refusal)}, status=refusal.status)
    except web.HTTPClientError as error:
        cause = f"{error.reason}; predictions are POSTed to /v1/models/NAME:predict"
        return web.json_response({"error": cause}, status=error.status)


def _choice(request: web.Request) -> tuple[str, int | None, str]:
    """The model, the version and the label that the path names."""
    version = request.match_info.get("version")
    return (
        request.match_info["name"],
        int(version) if version else None,
        request.match_info.get("label", ""),
    )


class _Routes:
    def __init__(self, service: Service) -> None:
        self._service, self._uploads = service, dict[StreamReader, bytearray]()

    async def predict(self, request: web.Request) -> web.Response:
        with self._service.counted("rest"):
            try:
                body = await asyncio.wait_for(self._read(request.content), _UPLOAD_SECONDS)
            except asyncio.TimeoutError:
                raise Refusal(408, "the request's body did not arrive in time") from None
            except (web.RequestPayloadError, ConnectionError):
                raise Refusal(400, "the request's body is cut short or badly encoded") from None
            return await asyncio.wrap_future(self._service.in_turn(self._answer, request, body))

    async def _read(self, stream: StreamReader) -> bytes:
        """When bodies that are on their way fill their room, the oldest one is dropped."""
        limit, body = self._service.max_bytes, bytearray()
        self._uploads[stream] = body
        try:
            while chunk := await stream.readany():
                body += chunk
                if len(body) > limit:
                    raise Refusal(413, f"the request is over the limit of {limit:,} bytes")
                while sum(map(len, self._uploads.values())) > self._service.capacity * limit:
                    oldest = next(iter(self._uploads))
                    del self._uploads[oldest]
                    oldest.set_exception(asyncio.TimeoutError())
            return bytes(body)
        finally:
            self._uploads.pop(stream, None)

    def _answer(self, request: web.Request, body: bytes) -> web.Response:
        service, choice = self._service, _choice(request)
        served, parsed = service.find(*choice, draws=True), parse_body(body)
        signature = parsed.get("signature_name") or DEFAULT_SIGNATURE
        specs, syntaxes = service.specs(served, signature), service.syntaxes(served)
        used = functools.partial(service.used_inputs, served, signature)
        inputs = read_inputs(parsed, specs, syntaxes, service.require_size, used)
        outputs = service.answer(choice[0], served, signature, inputs)
        return web.Response(
            body=write_outputs(outputs, by_row="instances" in parsed),
            content_type="application/json",
            headers={"Zoo-Model": f"{served.version}.{served.model.delta}"},
        )

    async def status(self, request: web.Request) -> web.Response:
        status = {"error_code": "OK", "error_message": ""}
        entries = [
            {"version": str(version), "state": "AVAILABLE", "status": status}
            for version in self._service.loaded(*_choice(request))
        ]
        return web.json_response({"model_version_status": entries})

    async def metadata(self, request: web.Request) -> web.Response:
        served = self._service.find(*_choice(request))
        signatures = {
            name: MessageToDict(one, True, preserving_proto_field_name=True)
            for name, one in served.signature_defs.items()
        }
        spec = {"name": _choice(request)[0], "signature_name": "", "version": str(served.version)}
        described = {"signature_def": {"signature_def": signatures}}
        return web.json_response({"model_spec": spec, "metadata": described})

    async def health(self, request: web.Request) -> web.Response:
        watcher = self._service.watcher
        served, problems = (
            watcher.served,
            [p for one in self._service.watchers for p in one.problems],
        )
        state = {"version": served.version, "delta": served.model.delta}
        offers = {name: one.offer for name, one in self._service.models.items()}
        models = {
            n: {"versions": sorted(one.versions), **one.rollout.to_dict()}
            for n, one in offers.items()
        }
        return web.json_response({"status": "ok", **state, "refused": problems, "models": models})

    async def metrics(self, request: web.Request) -> web.Response:
        await asyncio.to_thread(self._service.unseen.count)
        text = prometheus.generate_latest(self._service.registry)
        return web.Response(body=text, headers={"Content-Type": prometheus.CONTENT_TYPE_LATEST})
