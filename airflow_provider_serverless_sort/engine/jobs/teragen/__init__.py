"""TeraGen: 100-byte records with random keys, written in parallel."""

from .coordinator import TeraGenResult as TeraGenResult
from .coordinator import teragen as teragen
