"""A bucket on S3, IBM COS or anything else that speaks their API."""

import builtins
import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from typing import Any

from ..errors import AccessDenied, InputChanged, NotFound, StorageError, StoreUnavailable, UsageError
from .access import Access
from .checksums import crc32_header, md5_header
from .clients import new_client, sdk_module
from .paths import Location, as_folder, basename, is_folder, parent
from .request_body import RequestBody
from .retries import Refused, with_retries
from .rewrites import RewriteLimiter
from .store import (
    MAX_PARTS,
    MB,
    Buffer,
    Entry,
    Retained,
    Store,
    TrafficCounter,
    Upload,
    byte_view,
    changed,
)

log = logging.getLogger(__name__)

#: The most in one request, on both services.
MAX_PUT = 5 * 2**30
#: The largest objects that we write. COS allows no more, and S3 allows 48.8 TiB.
MAX_COS_OBJECT = 10 * 10**12
MAX_S3_OBJECT = 9_000 * MAX_PUT
MAX_KEY_BYTES = 1024
#: Keys in one listing or deletion.
PAGE = 1000

#: The object is gone, or has another version, or the store does not implement conditions.
_CONDITION_REFUSED = (404, 412, 501)
#: Ends the name of every S3 Express bucket. These list only prefixes that end in `/`.
_EXPRESS_SUFFIX = "--x-s3"
_READS = ("get", "head", "list")
#: Marks an object with the upload that made it.
_TOKEN = "serverless-sort-upload"
#: Small enough to stay in cache between the socket and the caller's buffer.
_CHUNK = MB // 2

_Response = dict[str, Any]


class BucketStore(Store):
    slow_requests = True
    is_file_system = False
    writes_land_late = True
    min_upload_part = 5 * MB
    concurrency = 16

    def __init__(self, location: Location, access: Access) -> None:
        self.counter = TrafficCounter()
        self._bucket = location.bucket
        self._root = location.root
        self._exceptions = sdk_module(location, "exceptions")
        self._client = with_retries(
            "open", self._root, self._exceptions, lambda: new_client(location, access)
        )
        self.identity = f"{self._client.meta.endpoint_url.rstrip('/')}/{self._bucket}"
        self._rewrites = RewriteLimiter(self._exceptions.ClientError)
        self._is_express = location.bucket.endswith(_EXPRESS_SUFFIX)
        self._requires_md5 = False
        #: Learnt from the answers to writes and deletions, which takes no request and no permission.
        self._is_versioned = False
        self._has_warned_of_versions = False
        self._may_support_crc32 = True
        encryption = {
            "ServerSideEncryption": access.encryption or (access.kms_key_id and "aws:kms"),
            "SSEKMSKeyId": access.kms_key_id,
        }
        self._encryption = {name: value for name, value in encryption.items() if value}

    def stat(self, path: str) -> Entry:
        if is_folder(path):
            raise NotFound(f"{path} is a folder, not a file.")
        try:
            head = self._call("read", path, "head_object", {"Key": self._key(path)})
        except (AccessDenied, Refused):
            self.read(path, 0, 1)  # The answer to a HEAD has no body, and so gives no reason.
            raise
        return Entry(path, head["ContentLength"], head["ETag"])

    def scan(self, folder: str, prefix: str = "", recursive: bool = False) -> Iterator[Entry]:
        if prefix and self._is_express:
            wanted = as_folder(folder) + prefix
            yield from (entry for entry in self.scan(folder, "", recursive) if entry.path.startswith(wanted))
            return
        start = self._key(as_folder(folder))
        query = {"Prefix": start + prefix, "MaxKeys": PAGE} | ({} if recursive else {"Delimiter": "/"})
        for page in self._pages(folder, "list_objects_v2", query, ["ContinuationToken"]):
            for item in page.get("Contents", ()):
                if not is_folder(item["Key"]):  # Consoles mark a folder with such an object.
                    yield Entry(self._root + item["Key"], item["Size"], item["ETag"])
            for item in page.get("CommonPrefixes", ()):
                yield Entry(self._root + item["Prefix"], 0, "")

    def read(self, path: str, start: int = 0, end: int | None = None, version: str | None = None) -> bytes:
        chunks: builtins.list[bytes] = []
        self._download(path, start, end, version, lambda _, chunk: chunks.append(chunk), chunks.clear)
        return b"".join(chunks)

    def read_into(self, path: str, start: int, buffer: Buffer, version: str | None = None) -> None:
        view = byte_view(buffer)

        def place(offset: int, chunk: bytes) -> None:
            view[offset : offset + len(chunk)] = chunk

        if self._download(path, start, start + len(view), version, place, lambda: None) < len(view):
            raise changed(path)

    def _download(
        self,
        path: str,
        start: int,
        end: int | None,
        version: str | None,
        take: Callable[[int, bytes], None],
        restart: Callable[[], None],
    ) -> int:
        """Passes a range to `take` chunk by chunk, and returns its length.

        A broken download of a pinned version goes on where it stopped. Any other starts again, since the
        object may have been replaced meanwhile.
        """
        got = 0

        def request() -> None:
            nonlocal got
            query = {"Key": self._key(path)}
            if version:
                query["IfMatch"] = version
            else:
                got = 0
                restart()
            if end is not None and start + got >= end:
                return
            if start + got or end is not None:
                query["Range"] = f"bytes={start + got}-{'' if end is None else end - 1}"
            response = self._send("get_object", query)
            with closing(response["Body"]) as body:
                if "Range" in query and response["ContentLength"] and "ContentRange" not in response:
                    raise StorageError(f"The store that holds {path} does not serve byte ranges.")
                while chunk := body.read(_CHUNK):
                    take(got, chunk)
                    got += len(chunk)
                    self.counter.read(len(chunk), requests=0)

        try:
            self._get(path, request)
        except NotFound as error:
            raise changed(path) if version else error from None
        except Refused as error:
            if error.code != "InvalidRange":
                raise
        return got

    def _get(self, path: str, request: Callable[[], None]) -> None:
        """S3 answers 403 for a missing key unless we may list all keys, so a listing decides."""
        try:
            with_retries("read", path, self._exceptions, request)
        except AccessDenied as denial:
            try:
                is_listed = any(entry.path == path for entry in self.scan(parent(path), basename(path)))
            except AccessDenied:
                raise denial from None
            if not is_listed:
                raise NotFound(f"{path} does not exist.") from None
            # It may have been written since the denial.
            with_retries("read", path, self._exceptions, request)

    def write(
        self, path: str, data: Buffer | Sequence[Buffer] | Iterator[Buffer], *, private: bool = True
    ) -> None:
        self._write(path, RequestBody(data), verified=not private)

    def write_verified(self, path: str, data: Buffer) -> None:
        self._write(path, RequestBody(data), verified=True)

    def write_if(self, path: str, data: bytes, version: str, check: Callable[[], None]) -> None:
        body = RequestBody(data)
        query = self._put_query(path, body, verified=True)

        def request() -> None:
            check()
            self._send_if(path, version, "put_object", query, body)

        with_retries("write", path, self._exceptions, request)

    def sync(self, folder: str, names: Iterable[str] = ()) -> None:
        """An object is durable once its write is answered."""

    def _put_query(self, path: str, body: RequestBody, verified: bool) -> dict[str, Any]:
        # These objects are small, and MD5 is the one checksum that every store checks.
        digest = {"ContentMD5": md5_header(body.views)} if verified else {}
        return {"Key": self._key(path), **self._encryption, **digest}

    def _write(self, path: str, body: RequestBody, verified: bool) -> None:
        if len(body) <= MAX_PUT:
            self._put(path, body, verified)
            return
        upload = self.start_upload(path, os.urandom(8).hex(), len(body))
        try:
            for number, offset in enumerate(range(0, len(body), MAX_PUT), 1):
                self.write_part(upload, number, offset, body.take(MAX_PUT))
            self.finish_upload(upload, len(body))
        except BaseException:
            self.abort_upload(upload)
            raise

    def _put(self, path: str, body: RequestBody, verified: bool) -> None:
        query = self._put_query(path, body, verified)

        def request() -> None:
            with self._rewrites.writing(path):
                self._send("put_object", query, body)

        try:
            with_retries("write", path, self._exceptions, request)
        except Refused as error:
            # Only scratch goes without a digest, and only a bucket that retains objects insists on one.
            if not verified and _asks_for_md5(error):
                raise self._retained() from error
            raise

    def delete(self, paths: Iterable[str]) -> None:
        self._delete_objects([{"Key": self._key(path)} for path in paths])

    def delete_versions(self, path: str) -> bool:
        if not self._is_versioned:
            return True
        key = self._key(path)
        query = {"Prefix": key, "MaxKeys": PAGE}
        try:
            pages = [*self._pages(path, "list_object_versions", query, ["KeyMarker", "VersionIdMarker"])]
            # Delete markers go last, or an old version would be the current one for a moment.
            for kind in ("Versions", "DeleteMarkers"):
                items = [item for page in pages for item in page.get(kind, ())]
                own = [item for item in items if is_folder(path) or item["Key"] == key]
                self._delete_objects([{"Key": item["Key"], "VersionId": item["VersionId"]} for item in own])
        except (AccessDenied, NotFound, Refused) as error:
            if isinstance(error, Refused) and error.code == "NotImplemented":
                return True  # Some stores give every write a version id, and yet keep no old versions.
            if not self._has_warned_of_versions:
                self._has_warned_of_versions = True
                log.warning(
                    "%s keeps old versions of temporary files, which are billed. Add a lifecycle rule or, "
                    "if they are not locked, allow s3:ListBucketVersions and s3:DeleteObjectVersion. %s",
                    self._root,
                    error,
                )
            return False
        return True

    def _delete_objects(self, objects: builtins.list[dict[str, str]]) -> None:
        batches = [objects[first : first + PAGE] for first in range(0, len(objects), PAGE)]
        self.each(self._delete_batch, batches)

    def _delete_batch(self, objects: builtins.list[dict[str, str]]) -> None:
        def request() -> None:
            answer = self._send("delete_objects", {"Delete": {"Objects": objects, "Quiet": len(objects) > 1}})
            if any(item.get("DeleteMarker") for item in answer.get("Deleted", ())):
                self._is_versioned = True
            errors = answer.get("Errors", ())
            # The request succeeds even when some of its keys fail.
            if failed := [error for error in errors if error["Code"] not in ("NoSuchKey", "NoSuchVersion")]:
                keys = {error["Key"] for error in failed}
                objects[:] = [item for item in objects if item["Key"] in keys]
                status = {"HTTPStatusCode": 403 if failed[0]["Code"] == "AccessDenied" else 400}
                raise self._exceptions.ClientError({"Error": failed[0], "ResponseMetadata": status}, "Delete")

        with_retries("delete", self._root + objects[0]["Key"], self._exceptions, request)

    def delete_tree(self, folder: str) -> None:
        self.delete(entry.path for entry in self.scan(folder, recursive=True))

    def check_scratch(self, folder: str) -> None:
        # One try, because a store that lacks this request may answer anything, and a role need not be allowed
        # to ask. S3 and COS then give the answer by refusing the first write.
        try:
            answer = self._send("get_object_lock_configuration", {})
        except Exception as error:
            log.debug("Cannot tell whether %s has Object Lock: %s", self._root, error)
            return
        if "Rule" in answer.get("ObjectLockConfiguration", {}):
            raise self._retained()

    def _retained(self) -> Retained:
        return Retained(
            f"{self._root} has a retention policy or Object Lock, so temporary files there could not be "
            "deleted. Set scratch_path to a folder in another bucket."
        )

    def check_output(self, path: str) -> None:
        if len(self._key(path).encode()) > MAX_KEY_BYTES:
            raise UsageError(
                f"The key of {path} is longer than the {MAX_KEY_BYTES:,} bytes that stores allow."
            )

    def start_upload(
        self, path: str, token: str, size: int | None = None, *, private: bool = False
    ) -> Upload:
        limit = MAX_COS_OBJECT if path.startswith("cos://") else MAX_S3_OBJECT
        if (size or 0) > limit:
            raise UsageError(f"{path} would be larger than {limit / 1e12:.0f} TB. Write a folder of parts.")
        query = {"Key": self._key(path), "Metadata": {_TOKEN: token}, **self._encryption}
        if self._may_support_crc32:
            with suppress(Refused):
                with_crc32 = query | {"ChecksumAlgorithm": "CRC32"}
                answer = self._call("write", path, "create_multipart_upload", with_crc32)
                upload = Upload(path, token, answer["UploadId"], crc32=True)
                if answer.get("ChecksumAlgorithm") == "CRC32":
                    return upload
                # A store that does not confirm the algorithm may ignore it, and would then check nothing.
                self.abort_upload(upload)
        answer = self._call("write", path, "create_multipart_upload", query)
        self._may_support_crc32 = False
        return Upload(path, token, answer["UploadId"])

    def write_part(self, upload: Upload, number: int, offset: int, data: Buffer | Sequence[Buffer]) -> None:
        if number > MAX_PARTS:
            raise UsageError(f"{upload.path} needs over {MAX_PARTS:,} upload parts. Write a folder of parts.")
        body = RequestBody(data)
        query = self._upload_query(upload) | {"PartNumber": number}
        if upload.crc32:
            query["ChecksumCRC32"] = crc32_header(body.views)
        if self._requires_md5 or not upload.crc32:
            query["ContentMD5"] = md5_header(body.views)
        try:
            self._call("write", upload.path, "upload_part", query, body)
        except Refused as error:
            # MD5 costs more than sending, so it waits until a bucket with a retention policy asks for it.
            if "ContentMD5" in query or not _asks_for_md5(error):
                raise
            self._requires_md5 = True
            self.write_part(upload, number, offset, data)

    def finish_upload(self, upload: Upload, size: int, version: str | None = None) -> None:
        if not size:
            self.write_part(upload, 1, 0, b"")
        try:
            with_retries(
                "write", upload.path, self._exceptions, lambda: self._complete(upload, size, version)
            )
        except (NotFound, InputChanged):
            # An earlier request may have worked, with only its answer lost.
            with suppress(NotFound):
                head = self._call("write", upload.path, "head_object", {"Key": self._key(upload.path)})
                if upload.token in head["Metadata"].values():
                    return
            raise

    def _complete(self, upload: Upload, size: int, version: str | None) -> None:
        query = self._upload_query(upload) | {"MaxParts": PAGE}
        pages = self._pages(upload.path, "list_parts", query, ["PartNumberMarker"])
        parts = [part for page in pages for part in page.get("Parts", ())]
        if (written := sum(part["Size"] for part in parts)) != size:
            raise StorageError(f"Only {written:,} of the {size:,} bytes of {upload.path} were written.")
        fields = ["PartNumber", "ETag", "ChecksumCRC32"] if upload.crc32 else ["PartNumber", "ETag"]
        chosen = [{field: part[field] for field in fields if field in part} for part in parts]
        query = self._upload_query(upload) | {"MultipartUpload": {"Parts": chosen}}
        try:
            if version is None:
                self._send("complete_multipart_upload", query)
            elif self.has_version(upload.path, version):  # COS ignores the condition on this request.
                self._send_if(upload.path, version, "complete_multipart_upload", query)
            else:
                raise changed(upload.path)
        except self._exceptions.ClientError as error:
            # A backup has sent a part again since the listing, and encryption gave it another ETag.
            if error.response.get("Error", {}).get("Code") == "InvalidPart":
                raise StoreUnavailable(f"The parts of {upload.path} kept changing.") from None
            raise

    def abort_upload(self, upload: Upload) -> None:
        ids = [upload.id]
        if not upload.id:
            key = self._key(upload.path)
            prefix = self._key(parent(upload.path)) if self._is_express else key
            markers = ["KeyMarker"] if self._is_express else ["KeyMarker", "UploadIdMarker"]
            pages = self._pages(upload.path, "list_multipart_uploads", {"Prefix": prefix}, markers)
            ids = [
                item["UploadId"] for page in pages for item in page.get("Uploads", ()) if item["Key"] == key
            ]
        for upload_id in ids:
            with suppress(NotFound):
                query = self._upload_query(upload) | {"UploadId": upload_id}
                self._call("abort the upload of", upload.path, "abort_multipart_upload", query)

    def _key(self, path: str) -> str:
        if not path.startswith(self._root):
            raise ValueError(f"{path} is not in {self._root}")
        return path[len(self._root) :]

    def _upload_query(self, upload: Upload) -> dict[str, Any]:
        return {"Key": self._key(upload.path), "UploadId": upload.id}

    def _pages(
        self, path: str, operation: str, query: dict[str, Any], markers: Sequence[str]
    ) -> Iterator[_Response]:
        """Yields each page of a listing. The SDK's paginators could not go on after a failed page."""
        while True:
            page = self._call("list", path, operation, query)
            yield page
            if not page.get("IsTruncated"):
                return
            query = query | {marker: page[f"Next{marker}"] for marker in markers}

    def _call(
        self, verb: str, path: str, operation: str, query: dict[str, Any], body: RequestBody | None = None
    ) -> _Response:
        return with_retries(verb, path, self._exceptions, lambda: self._send(operation, query, body))

    def _send_if(
        self, path: str, version: str, operation: str, query: dict[str, Any], body: RequestBody | None = None
    ) -> None:
        """Makes one write that is conditional on `version`, or a plain one if the store cannot do that."""
        conditions = {"If-Match": version} if version else {"If-None-Match": "*"}
        try:
            self._send(operation, query | {"Conditions": conditions}, body)
        except self._exceptions.ClientError as error:
            if error.response["ResponseMetadata"]["HTTPStatusCode"] not in _CONDITION_REFUSED:
                raise
            if not self.has_version(path, version):
                raise changed(path) from None
            # The condition holds, so the store has refused the header itself.
            self._send(operation, query, body)

    def _send(self, operation: str, query: dict[str, Any], body: RequestBody | None = None) -> _Response:
        if operation.startswith(_READS):
            self.counter.read()
        else:
            self.counter.write(len(body or ()))
        if body is not None:
            body.seek(0)
            query = query | {"Body": body, "ContentLength": len(body)}
        response: _Response = getattr(self._client, operation)(Bucket=self._bucket, **query)
        if "VersionId" in response:
            self._is_versioned = True
        return response


def _asks_for_md5(error: Refused) -> bool:
    return "content-md5" in str(error).lower()
