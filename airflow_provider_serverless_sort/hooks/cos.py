"""The IBM Cloud Object Storage connection."""

from airflow.sdk import Connection

from .. import engine
from ..engine.environment import Environment
from ..engine.errors import SortError, UsageError
from ..engine.storage import Access, normalise
from ..engine.storage.paths import as_folder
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
        environment = Environment(output_access=cos_access(connection))
        result = engine.check(as_folder(path), worker=False, environment=environment)
        if result.ok:
            return f"Listed {path}, and wrote, read and removed a test file there."
        if not any(finding.action == "list" and finding.status == "ok" for finding in result.findings):
            raise SortError(result.advice)
        # A connection for inputs need not write.
        return f"Listed {path}, but a sort could not write there. {result.advice}"


def cos_access(connection: Connection) -> Access:
    settings = settings_of(connection)
    fields = {name: settings.get(name) for name in COS_FORM["conn-fields"] if name != "test_path"}
    return Access(
        access_key_id=connection.login or None, secret_access_key=connection.password or None, **fields
    )
