"""The names that the trainers' modules had in 0.1. A checkpoint's `training_args.bin` is a pickle that holds them."""

import sys
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

_OFFLINE = ("configs", "dpo", "iopo", "losses", "mapl", "packing", "preference", "scoring", "sft")
_HAIR = (
    *("demonstrations", "hardness", "policy", "reference", "reward_accuracy", "reward_learning", "reward_models"),
    *("shadow", "similarity", "workspace"),
)
MOVED = {
    **{f"{__package__}.{name}": f"{__package__}.offline.{name}" for name in _OFFLINE},
    **{f"{__package__}.online.{name}": f"{__package__}.online.hair.{name}" for name in _HAIR},
    f"{__package__}.online.grpo_s": f"{__package__}.online.hair.trainer",
}


class _OldNames(MetaPathFinder, Loader):
    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in MOVED else None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(MOVED[module.__name__])


def keep_old_names() -> None:
    sys.meta_path.append(_OldNames())
