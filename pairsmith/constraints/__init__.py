"""What code can check of a response."""

from pairsmith.constraints.catalog import kind_of, load_kinds, make_kind, select_kinds
from pairsmith.constraints.kind import KINDS, Hints, Kind
from pairsmith.constraints.substance import says_nothing

__all__ = ["KINDS", "Hints", "Kind", "kind_of", "load_kinds", "make_kind", "says_nothing", "select_kinds"]
