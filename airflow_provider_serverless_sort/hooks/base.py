"""What the hooks share: reading a connection with its secrets masked, testing it, and its form."""

from typing import Any, ClassVar

from airflow.sdk import BaseHook, Connection
from airflow.sdk.log import mask_secret

from ..engine.errors import SortError


def settings_of(connection: Connection) -> dict[str, Any]:
    """A connection's extras, without the blank fields. Its secrets are masked from here on."""
    settings = {name: value for name, value in connection.extra_dejson.items() if value not in (None, "", {})}
    mask_secret(settings)
    if connection.password:
        mask_secret(connection.password)
    return settings


class FormHook(BaseHook):
    """A hook whose form is declared in `forms`."""

    form: ClassVar[dict[str, Any]]
    conn_name_attr = "conn_id"

    def __init__(self, conn_id: str) -> None:
        super().__init__()
        self.conn_id = conn_id

    def __init_subclass__(cls) -> None:
        # Airflow 3.1 reads forms from these methods, and only from a hook's own class.
        for name in ("get_connection_form_widgets", "get_ui_field_behaviour"):
            setattr(cls, name, FormHook.__dict__[name])

    def check_connection(self) -> str:
        """Uses the connection, and returns a sentence on what was done. Raises SortError if it fails."""
        raise NotImplementedError

    def test_connection(self) -> tuple[bool, str]:
        try:
            return True, self.check_connection()
        except SortError as error:
            return False, str(error)

    @classmethod
    def get_connection_form_widgets(cls) -> dict[str, Any]:
        from wtforms import IntegerField, PasswordField, StringField

        kinds = {"password": PasswordField, "integer": IntegerField}
        return {
            name: kinds.get(field["schema"].get("format", field["schema"]["type"][0]), StringField)(
                field["label"], description=field["description"]
            )
            for name, field in cls.form["conn-fields"].items()
        }

    @classmethod
    def get_ui_field_behaviour(cls) -> dict[str, Any]:
        return {name.replace("-", "_"): value for name, value in cls.form["ui-field-behaviour"].items()}
