"""Which weights a model's name stands for, so that a retrained model does not get the old one's replies."""

from pathlib import Path

import xxhash

from pairsmith.errors import UsageError
from pairsmith.llm.cache import Cache
from pairsmith.schemas.base import digest
from pairsmith.schemas.models import ModelSettings

_MODEL_FILES = ("*.safetensors", "*model*.bin", "*.gguf", "*config.json", "tokenizer*", "*.jinja")


def revision_of(settings: ModelSettings, cache: Cache) -> str:
    """The user's label for a server, a hash of a folder's weights, or a Hub model's commit."""
    if settings.backend == "openai":
        return settings.revision
    folder = Path(settings.name).expanduser()
    return _fingerprint(folder, cache) if folder.is_dir() else hub_commit(settings)


def _fingerprint(folder: Path, cache: Cache) -> str:
    files = sorted({file for pattern in _MODEL_FILES for file in folder.glob(pattern) if file.is_file()})
    if not any(file.name.endswith("config.json") for file in files):
        raise UsageError(f"{folder} holds no model: it has no config.json.")
    stats = [(str(file.resolve()), (stat := file.stat()).st_size, stat.st_mtime_ns, stat.st_ctime_ns) for file in files]
    fact = f"fingerprint {digest(stats)}"
    if not cache.recall(fact):
        content = xxhash.xxh3_128()
        for file in files:
            with file.open("rb") as stream:
                while block := stream.read(1 << 24):
                    content.update(block)
        cache.remember({fact: content.hexdigest()})
    return cache.recall(fact)


def hub_commit(settings: ModelSettings) -> str:
    """The commit that this machine already has, else the Hub's newest."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    name, revision = settings.name, settings.revision or None
    problem = ""
    for file in ("config.json", "adapter_config.json"):
        try:
            path = try_to_load_from_cache(name, file, revision=revision)
            return Path(path if isinstance(path, str) else hf_hub_download(name, file, revision=revision)).parent.name
        except Exception as error:  # The client raises its own errors, its HTTP library's and ValueError.
            problem = problem or type(error).__name__
    raise UsageError(f"Unknown model {name!r}: it is not a folder, and the Hub does not give it ({problem}).")


def load_options(settings: ModelSettings) -> tuple[str, str | None]:
    """The name and revision to load: the very weights that `revision_of` speaks of."""
    folder = Path(settings.name).expanduser()
    return (str(folder), None) if folder.is_dir() else (settings.name, hub_commit(settings))
