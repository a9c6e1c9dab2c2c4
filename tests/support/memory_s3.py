"""The part of S3's protocol that a sort uses, on objects held in memory. Signatures are not checked."""

import hashlib
import threading
import uuid
from base64 import b64encode
from dataclasses import dataclass, field
from urllib.parse import unquote
from xml.etree import ElementTree
from xml.sax.saxutils import escape

from isal.isal_zlib import crc32

PAGE = 1000
SMALLEST_PART = 5 * 2**20
MODIFIED = "2020-01-01T00:00:00.000Z"


@dataclass
class Request:
    method: str
    #: "bucket/key"
    path: str
    query: dict
    headers: dict
    body: bytes


@dataclass
class Reply:
    status: int = 200
    body: bytes | memoryview = b""
    headers: dict = field(default_factory=dict)


@dataclass(frozen=True)
class Features:
    """What the store does with headers that not every store knows: "honoured", "ignored" or "refused"."""

    #: If-Match and If-None-Match on a write.
    conditions: str = "honoured"
    #: x-amz-checksum-*. Content-MD5 is always checked.
    checksums: str = "honoured"


class Refusal(Exception):
    def __init__(self, status, code):
        self.reply = document("Error", {"Code": code, "Message": code}, status)


class Blob:
    def __init__(self, data):
        self.data = data
        self.metadata = {}
        self.etag = f'"{crc32(data):016x}{len(data):016x}"'

    def listed(self):
        return {"Size": len(self.data), "ETag": self.etag, "LastModified": MODIFIED}


def element(name, value):
    if isinstance(value, list):
        return "".join(element(name, item) for item in value)
    inner = "".join(map(element, value, value.values())) if isinstance(value, dict) else escape(str(value))
    return f"<{name}>{inner}</{name}>"


def document(name, value, status=200):
    return Reply(status, element(name, value).encode(), {"Content-Type": "application/xml"})


def texts(body, tag):
    return [node.text for node in ElementTree.fromstring(body).iterfind(f".//{{*}}{tag}")]


def byte_range(header, size):
    first, last = header.removeprefix("bytes=").split("-")
    if not first:
        return max(0, size - int(last)), size
    if int(first) >= size:
        raise Refusal(416, "InvalidRange")
    return int(first), min(size, int(last) + 1) if last else size


def honoured(feature, request, prefix):
    """The request's headers that start with `prefix`, if the store acts on them."""
    headers = {name: value for name, value in request.headers.items() if name.startswith(prefix)}
    if headers and feature == "refused":
        raise Refusal(501, "NotImplemented")
    return headers if feature == "honoured" else {}


class MemoryS3:
    """Every bucket exists."""

    def __init__(self):
        self.objects = {}
        #: (path, upload id) -> {part number: Blob}
        self.uploads = {}
        self.upload_metadata = {}
        self.features = Features()
        self.lock = threading.Lock()

    def answer(self, request):
        bucket, _, key = request.path.partition("/")
        try:
            with self.lock:
                if not key:
                    return self.on_bucket(request, bucket + "/")
                if "uploads" in request.query or "uploadId" in request.query:
                    return self.on_upload(request)
                return self.on_object(request)
        except Refusal as refusal:
            return refusal.reply

    def find(self, path, version=None):
        if path not in self.objects:
            raise Refusal(404, "NoSuchKey")
        blob = self.objects[path]
        if version and version.strip('"') != blob.etag.strip('"'):
            raise Refusal(412, "PreconditionFailed")
        return blob

    def check_conditions(self, request):
        conditions = honoured(self.features.conditions, request, "if-")
        if "if-none-match" in conditions and request.path in self.objects:
            raise Refusal(412, "PreconditionFailed")
        if "if-match" in conditions:
            self.find(request.path, conditions["if-match"])

    def check_body(self, request):
        crc = honoured(self.features.checksums, request, "x-amz-checksum-").get("x-amz-checksum-crc32")
        if crc and crc != b64encode(crc32(request.body).to_bytes(4)).decode():
            raise Refusal(400, "BadDigest")
        md5 = request.headers.get("content-md5")
        if md5 and md5 != b64encode(hashlib.md5(request.body).digest()).decode():
            raise Refusal(400, "BadDigest")

    def receive(self, request, result):
        """The blob that a PUT carries or names as its source, and the reply to it."""
        source = request.headers.get("x-amz-copy-source")
        if not source:
            self.check_body(request)
            blob = Blob(request.body)
            return blob, Reply(headers={"ETag": blob.etag})
        data = self.find(unquote(source).lstrip("/"), request.headers.get("x-amz-copy-source-if-match")).data
        if span := request.headers.get("x-amz-copy-source-range"):
            data = data[slice(*byte_range(span, len(data)))]
        blob = Blob(data)
        return blob, document(result, {"ETag": blob.etag})

    def on_object(self, request):
        if request.method == "PUT":
            self.check_conditions(request)
            self.objects[request.path], reply = self.receive(request, "CopyObjectResult")
            return reply
        if request.method == "DELETE":
            self.objects.pop(request.path, None)
            return Reply(204)
        blob = self.find(request.path, request.headers.get("if-match"))
        headers = {"ETag": blob.etag, "Last-Modified": "Wed, 01 Jan 2020 00:00:00 GMT", **blob.metadata}
        if "range" not in request.headers:
            return Reply(200, memoryview(blob.data), headers)
        start, end = byte_range(request.headers["range"], len(blob.data))
        headers["Content-Range"] = f"bytes {start}-{end - 1}/{len(blob.data)}"
        return Reply(206, memoryview(blob.data)[start:end], headers)

    def on_upload(self, request):
        if "uploads" in request.query:
            algorithm = honoured(self.features.checksums, request, "x-amz-checksum-")
            upload_id = uuid.uuid4().hex
            self.uploads[request.path, upload_id] = {}
            headers = request.headers.items()
            self.upload_metadata[upload_id] = {k: v for k, v in headers if k.startswith("x-amz-meta-")}
            reply = document("InitiateMultipartUploadResult", {"UploadId": upload_id})
            reply.headers |= algorithm
            return reply
        upload = request.path, request.query["uploadId"]
        if upload not in self.uploads:
            raise Refusal(404, "NoSuchUpload")
        parts = self.uploads[upload]
        if request.method == "PUT":
            parts[int(request.query["partNumber"])], reply = self.receive(request, "CopyPartResult")
            return reply
        if request.method == "GET":
            numbers = sorted(n for n in parts if n > int(request.query.get("part-number-marker", 0)))
            listed = [{"PartNumber": n, **parts[n].listed()} for n in numbers[:PAGE]]
            more = page_end(numbers, PAGE, "NextPartNumberMarker")
            return document("ListPartsResult", {"Part": listed, **more})
        reply = self.complete(request, parts) if request.method == "POST" else Reply(204)
        del self.uploads[upload]
        return reply

    def complete(self, request, parts):
        self.check_conditions(request)
        chosen = [parts.get(int(number)) for number in texts(request.body, "PartNumber")]
        if not chosen or [part and part.etag for part in chosen] != texts(request.body, "ETag"):
            raise Refusal(400, "InvalidPart")
        if any(len(part.data) < SMALLEST_PART for part in chosen[:-1]):
            raise Refusal(400, "EntityTooSmall")
        blob = self.objects[request.path] = Blob(b"".join(part.data for part in chosen))
        blob.metadata = self.upload_metadata.pop(request.query["uploadId"])
        return document("CompleteMultipartUploadResult", {"ETag": blob.etag})

    def on_bucket(self, request, root):
        if "delete" in request.query:
            for key in texts(request.body, "Key"):
                self.objects.pop(root + key, None)
            return document("DeleteResult", {})
        if request.method != "GET":
            return Reply()
        prefix = root + request.query.get("prefix", "")
        if "uploads" in request.query:
            found = [(path, upload_id) for path, upload_id in self.uploads if path.startswith(prefix)]
            listed = [{"Key": path.removeprefix(root), "UploadId": upload_id} for path, upload_id in found]
            return document("ListMultipartUploadsResult", {"Upload": listed, "IsTruncated": "false"})
        return self.list_objects(root, prefix, request.query)

    def list_objects(self, root, prefix, query):
        delimiter = query.get("delimiter")
        names = {}
        for path, blob in self.objects.items():
            if path.startswith(prefix):
                cut = path.find(delimiter, len(prefix)) + 1 if delimiter else 0
                names[path[len(root) : cut or None]] = None if cut else blob
        after = query.get("continuation-token") or query.get("start-after", "")
        keys = sorted(key for key in names if key > after)
        size = min(PAGE, int(query.get("max-keys", PAGE)))
        listing = {
            "Contents": [{"Key": key, **names[key].listed()} for key in keys[:size] if names[key]],
            "CommonPrefixes": [{"Prefix": key} for key in keys[:size] if not names[key]],
            "KeyCount": len(keys[:size]),
        }
        return document("ListBucketResult", listing | page_end(keys, size, "NextContinuationToken"))


def page_end(items, size, marker):
    return {"IsTruncated": "true", marker: items[size - 1]} if len(items) > size else {"IsTruncated": "false"}
