"""moto's S3 on loopback, whose calls a test can make fail."""

import contextlib
import logging
import os
import threading
from unittest import mock

import boto3
from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server


class MockS3:
    """`fault(method, path)` gives the status with which a call is to fail, if it is."""

    def __init__(self):
        self._moto, self.fault = DomainDispatcherApplication(create_backend_app), None

    def __call__(self, request, respond):
        if status := self.fault and self.fault(request["REQUEST_METHOD"], request["PATH_INFO"]):
            request["wsgi.input"].read(int(request.get("CONTENT_LENGTH") or 0))
            respond(f"{status} Failed", [("Content-Length", "0")])
            return []
        return self._moto(request, respond)

    def put(self, key, content):
        self.client.put_object(Bucket="bucket", Key=key, Body=content)

    def put_folder(self, key, folder):
        for path in filter(lambda path: path.is_file(), folder.rglob("*")):
            self.put(f"{key}/{path.relative_to(folder)}", path.read_bytes())

    def keys(self, prefix):
        found = self.client.list_objects_v2(Bucket="bucket", Prefix=prefix).get("Contents", [])
        return [one["Key"] for one in found if one["Size"]]


@contextlib.contextmanager
def mock_s3():
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server("127.0.0.1", 0, store := MockS3(), threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}"
    settings = {
        "ACCESS_KEY_ID": "test",
        "SECRET_ACCESS_KEY": "test",
        "EC2_METADATA_DISABLED": "true",
    }
    settings |= dict.fromkeys(["REGION", "DEFAULT_REGION"], "us-east-1")
    settings |= dict.fromkeys(["ENDPOINT_URL", "ENDPOINT_URL_S3"], url)
    variables = {f"AWS_{name}": one for name, one in settings.items()} | {"no_proxy": "127.0.0.1"}
    try:
        with mock.patch.dict(os.environ, variables):
            store.client = boto3.client("s3", endpoint_url=url)
            store.client.create_bucket(Bucket="bucket")
            yield store
    finally:
        server.shutdown()
