"""What code can check of a response."""

from pairsmith.constraints.catalog import kind_of, load_kinds, make_kind, select_kinds
from pairsmith.constraints.kind import Hints, Kind
from pairsmith.constraints.registry import KINDS
from pairsmith.constraints.substance import says_nothing
from pairsmith.constraints.tasks import Task

__all__ = ["KINDS", "Hints", "Kind", "Task", "kind_of", "load_kinds", "make_kind", "says_nothing", "select_kinds"]
