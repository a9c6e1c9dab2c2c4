"""Local files, S3 and IBM COS behind one small interface. No SDK is imported until a bucket is opened."""

from .access import Access as Access
from .inputs import Inputs as Inputs
from .inputs import find_inputs as find_inputs
from .inputs import search_inputs as search_inputs
from .overlaps import PlannedOutput as PlannedOutput
from .paths import basename as basename
from .paths import is_folder as is_folder
from .paths import is_remote as is_remote
from .paths import join as join
from .paths import normalise as normalise
from .paths import parent as parent
from .read_ahead import read_chunks as read_chunks
from .registry import open_store as open_store
from .registry import register_store as register_store
from .registry import total_traffic as total_traffic
from .store import Buffer as Buffer
from .store import Entry as Entry
from .store import Store as Store
from .store import Traffic as Traffic
from .store import Upload as Upload
from .uploads import abort_recorded as abort_recorded
