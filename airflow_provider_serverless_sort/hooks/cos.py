"""The IBM Cloud Object Storage connection."""

from airflow.sdk import Connection

from ..engine.errors import UsageError
from ..engine.storage import Access, normalise, open_store
from .base import FormHook, settings_of
from .forms import COS_FORM


class IBMCOSHook(FormHook):
    """Credentials and endpoint for `cos://region/bucket/key` paths.

    :param conn_id: a connection of type `ibm_cos`.
    """

    form = COS_FORM
    conn_type = form["connection-type"]
    hook_name = form["hook-name"]

    def get_conn(self) -> Access:
        return cos_access(self.get_connection(self.conn_id))

    def check_connection(self) -> str:
        connection = self.get_connection(self.conn_id)
        path = normalise(settings_of(connection).get("test_path", "/"))
        if not path.startswith("cos://"):
            raise UsageError('Set "Path to test" (test_path) to cos://region/bucket/prefix/.')
        entries = open_store(path, cos_access(connection)).list(path)
        return f"Listed {path} and found {len(entries):,} files."


def cos_access(connection: Connection) -> Access:
    settings = settings_of(connection)
    fields = {name: settings.get(name) for name in COS_FORM["conn-fields"] if name != "test_path"}
    return Access(
        access_key_id=connection.login or None, secret_access_key=connection.password or None, **fields
    )
