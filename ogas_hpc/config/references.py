"""Users' own code, named as "file.py:function"."""

import importlib.util
import sys
from pathlib import Path
from typing import Any


def is_reference(text: str) -> bool:
    return ".py:" in text


def split_reference(reference: str) -> tuple[Path, str]:
    file, _, name = reference.rpartition(":")
    return Path(file), name


def import_reference(reference: str) -> Any:
    """Run the user's file, once per process, and return the named object."""
    file, name = split_reference(reference)
    module_name = _module_name(file)
    module = sys.modules.get(module_name)
    if module is None or module.__file__ != str(file):
        spec = importlib.util.spec_from_file_location(module_name, file)
        assert spec and spec.loader
        module = sys.modules[module_name] = importlib.util.module_from_spec(spec)
        sys.path.insert(0, str(file.parent))  # As if it were run as a script.
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[module_name]
            raise
    return getattr(module, name)


def _module_name(file: Path) -> str:
    """The file's own name if that is free, so that siblings and `multiprocessing` find it."""
    loaded = sys.modules.get(file.stem)
    foreign = loaded is not None and getattr(loaded, "__file__", None) != str(file)
    free = file.stem.isidentifier() and file.stem not in sys.stdlib_module_names and not foreign
    return file.stem if free else f"ogas_user_{file.stem}"
