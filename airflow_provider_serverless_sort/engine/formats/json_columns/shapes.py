"""What the values at each path of some JSON records are like, and the Arrow type that holds them all."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import msgspec
import pyarrow as pa

from ...batch import Spans
from ...keys.dtypes import Dtype
from ...keys.encoding import iso_dates
from ...keys.form_kernels import ISO, POINT
from ..conversion.column_types import holds_unchanged, inferred_type, with_wider_decimal
from ..parquet.parsed_fields import ParsedFields, ValueSummary
from .arrays import is_spelled_as_string
from .split_kernels import DATE, LOCAL_TIME, NO_TIME, UTC_TIME, time_forms
from .syntax_kernels import ARRAY, BOOL, ESCAPED, NULL, NUMBER, OBJECT, STRING
from .values import Unsplittable, Values

MOST_COLUMNS = 20_000
#: Objects with more names than this, or this far down, stay JSON. Their names are likely to be data.
_MOST_MEMBERS, _DEEPEST = 500, 24


class Shape(msgspec.Struct):
    #: The bits of `syntax_kernels` for the kinds of value.
    kinds: int = 0
    #: How many values are not null.
    count: int = 0
    #: The summary of the numbers or times. None if some value is neither.
    summary: ValueSummary | None = ValueSummary()
    #: The bits of `time_forms` for the strings.
    forms: int = 0
    #: None if the objects cannot be structs.
    members: dict[str, "Shape"] | None = msgspec.field(default_factory=dict)
    item: "Shape | None" = None

    @property
    def kind(self) -> int:
        """One of the kinds if all values are of it or null, or 0 if all are null."""
        return self.kinds & ~(NULL | ESCAPED)

    def cells(self, rows: int) -> int:
        """How many values and nulls the columns of these values have, in `rows` rows."""
        below = [member.cells(rows) for member in (self.members or {}).values()]
        return rows + sum(below) + (self.item.cells(self.item.count) if self.item else 0)

    def merge(self, other: "Shape", most_members: int = _MOST_MEMBERS) -> None:
        self.kinds |= other.kinds
        self.count += other.count
        self.forms |= other.forms
        self.summary = self.summary | other.summary if self.summary and other.summary else None
        if other.item:
            self.item = self.item or Shape()
            self.item.merge(other.item)
        if self.members is None or other.members is None or len(self.members | other.members) > most_members:
            self.members = None
            return
        for name, member in other.members.items():
            self.members.setdefault(name, Shape()).merge(member)


@dataclass(frozen=True)
class ShapeSurvey:
    """Adds values to their shapes."""

    #: `dtypes`, by dotted path.
    pins: Mapping[str, Dtype]
    null_values: tuple[str, ...]

    def add_records(self, shape: Shape, records: Spans, is_wanted: Callable[[str], bool]) -> None:
        """Raises Unsplittable."""
        assert shape.members is not None
        for name, (_, values) in Values.of_records(records).members(MOST_COLUMNS).items():
            member = shape.members.setdefault(name, Shape())
            if is_wanted(name):
                self._add(member, values, name, 1)

    def _add(self, shape: Shape, values: Values, path: str, depth: int) -> None:
        values = values.with_nulls(self.null_values).present()
        if not len(values):
            return
        shape.kinds |= values.all_kinds
        shape.count += len(values)
        if pin := self.pins.get(path):
            if pin.kind != "text" and not pin.arrow_function:
                texts = Spans.of(iso_dates(values.plain(), pin.pattern)) if pin.pattern else values.plain()
                _summarise(shape, texts, POINT if pin.kind == "number" else ISO)
        elif shape.kind == NUMBER:
            _summarise(shape, values.texts, POINT)
        elif shape.kind == STRING and not shape.forms & NO_TIME:
            texts = values.plain(unescapes=False)
            shape.forms |= time_forms(texts, len(texts))
            if not shape.forms & NO_TIME:
                _summarise(shape, texts, ISO)
        elif depth == _DEEPEST:
            shape.members = None
        elif shape.kind == ARRAY:
            shape.item = shape.item or Shape()
            self._add(shape.item, values.items()[1], f"{path}[]", depth + 1)
        elif shape.kind == OBJECT and shape.members is not None:
            self._add_objects(shape, values, path, depth)

    def _add_objects(self, shape: Shape, objects: Values, path: str, depth: int) -> None:
        assert shape.members is not None
        try:
            members = objects.members(_MOST_MEMBERS)
        except Unsplittable:
            shape.members = None
            return
        for name, (_, values) in members.items():
            self._add(shape.members.setdefault(name, Shape()), values, f"{path}.{name}", depth + 1)
        if len(shape.members) > _MOST_MEMBERS:
            shape.members = None

    def arrow_type(self, shape: Shape, path: str, preferred: Any = None) -> Any:
        """Returns `preferred`, or the parts of it, that hold the values. Values of mixed kinds stay JSON."""
        preferred = pa.null() if preferred is None else preferred
        if pin := self.pins.get(path):
            return _pinned_type(shape, pin)
        if not shape.kind or preferred in (pa.json_(), pa.string()):
            return preferred
        if shape.kind == BOOL:
            return pa.bool_()
        if shape.kind == NUMBER and shape.summary:
            for kind in with_wider_decimal(preferred, [shape.summary]):
                if holds_unchanged(kind, POINT, shape.summary):
                    return kind
            return inferred_type(POINT, shape.summary) or pa.json_()
        if shape.kind == STRING:
            return _string_type(shape, preferred)
        if shape.kind == ARRAY and shape.item:
            item = preferred.value_type if pa.types.is_list(preferred) else None
            return pa.list_(self.arrow_type(shape.item, f"{path}[]", item))
        if shape.kind == OBJECT and pa.types.is_map(preferred):
            return preferred
        if shape.kind == OBJECT and shape.members is not None:
            known = {field.name: field.type for field in preferred} if pa.types.is_struct(preferred) else {}
            own = {
                name: self.arrow_type(member, f"{path}.{name}", known.get(name))
                for name, member in shape.members.items()
            }
            # Parquet has no struct without members.
            if known or own:
                return pa.struct(known | own)
        return pa.json_()


def merged(shapes: list[Shape]) -> Shape:
    """Returns the shape of all the records. Its `members` are None if they have too many names."""
    whole = Shape()
    for shape in shapes:
        whole.merge(shape, MOST_COLUMNS)
    return whole


def _summarise(shape: Shape, texts: Spans, reading: int) -> None:
    if shape.summary:
        parsed = ParsedFields(texts, reading, has_nans=True)
        shape.summary = shape.summary | parsed.summary() if parsed.readable else None


def _pinned_type(shape: Shape, pin: Dtype) -> Any:
    kind = pin.arrow_type()
    if kind is None and pin.kind != "text" and not pin.is_duration and shape.summary:
        kind = inferred_type(POINT if pin.kind == "number" else ISO, shape.summary, pin.pattern)
    return pa.string() if kind is None else kind


def _string_type(shape: Shape, preferred: Any) -> Any:
    """Strings are times only if all have one form, which loses no offset from UTC."""
    is_dated = pa.types.is_timestamp(preferred) or pa.types.is_date(preferred)
    may_have_offsets = shape.forms & NO_TIME and pa.types.is_timestamp(preferred) and preferred.tz
    if may_have_offsets or (is_spelled_as_string(preferred) and not is_dated and preferred != pa.binary()):
        # Each value is checked as it is converted.
        return preferred
    if shape.summary and not shape.forms & NO_TIME:
        if holds_unchanged(preferred, ISO, shape.summary):
            return preferred
        if shape.forms in (DATE, LOCAL_TIME, UTC_TIME):
            return inferred_type(ISO, shape.summary) or pa.string()
    return pa.string()
