"""Writing a result, all or nothing: tasks write where nobody looks, and the coordinator commits."""

from ..storage.manifest import Manifest as Manifest
from ..storage.manifest import Part as Part
from ..storage.manifest import read_manifest as read_manifest
from .file import SharedFile as SharedFile
from .file import SpanWriter as SpanWriter
from .file import begin_file as begin_file
from .file import cell_size as cell_size
from .file import check_file as check_file
from .file import commit_file as commit_file
from .file import finish_file as finish_file
from .file import join_group as join_group
from .file import join_pieces as join_pieces
from .folder import check_folder as check_folder
from .folder import commit_folder as commit_folder
from .streams import PartWriter as PartWriter
from .streams import Piece as Piece
from .streams import PieceWriter as PieceWriter
from .streams import Staged as Staged
from .streams import part_name as part_name
from .writer import MAX_UPLOADS as MAX_UPLOADS
