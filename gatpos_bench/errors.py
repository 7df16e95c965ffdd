"""The failures that a user can act on, each with the exit status that it causes."""

from __future__ import annotations

import re
import sys
import traceback
from collections.abc import Iterable
from difflib import SequenceMatcher, get_close_matches
from pathlib import Path

from pydantic import ValidationError

# Only torch's own allocator has an exception for it. The driver, cuBLAS, cuDNN, cuSPARSE, Triton,
# C++ and the system each have their own words.
OUT_OF_MEMORY = re.compile(
    r"MemoryError|out[ _]of[ _]memory|_ALLOC_FAILED|DefaultCPUAllocator|bad_alloc"
    r"|Cannot allocate memory",
    re.IGNORECASE,
)
_CLOSE = 0.65
"""Two swapped letters of three just pass."""
_LIBRARIES = {
    *("gatpos_bench", "numba", "numpy", "pandas", "pyarrow", "pydantic", "safetensors", "scipy"),
    *("sklearn", "torch", "torch_geometric", "triton", *sys.stdlib_module_names),
}


class BenchError(Exception):
    """A failure whose message says all that the user needs; it is shown without a traceback."""

    exit_status = 1


class InputError(BenchError):
    """Bad usage, or a file that cannot be understood."""

    exit_status = 2


class DatasetUnavailableError(BenchError):
    """A dataset cannot be fetched or read."""


def unknown(what: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a misspelt name, with the nearest known one if that is close."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    similar = get_close_matches(name.lower(), by_lower_case, cutoff=_CLOSE)
    nearest = [each for each in similar if _is_close_in_every_part(name.lower(), each)]
    hint = (
        f"Did you mean {by_lower_case[nearest[0]]!r}?"
        if nearest
        else "`gatpos-bench list` shows what there is."
    )
    return InputError(f"unknown {what} {name!r}. {hint}")


def _is_close_in_every_part(typed: str, known: str) -> bool:
    """A shared ``train.`` or ``gcn+`` would make any two names look alike."""
    parts = zip(re.split("[.+]", typed), re.split("[.+]", known), strict=False)
    return all(SequenceMatcher(None, *pair).ratio() >= _CLOSE for pair in parts)


def first_problem(error: ValidationError, prefix: str = "") -> str:
    """One line on the first thing that pydantic found wrong."""
    problem = error.errors()[0]
    place = ".".join(str(part) for part in (prefix, *problem["loc"]) if part != "")
    message = problem["msg"].removeprefix("Value error, ")
    return f"{place}: {message}" if place else message


def describe(error: BaseException) -> str:
    """Its type and message, as text that can be stored, whatever a plugin raised."""
    try:
        message = str(error)
    except Exception:
        message = "(its message cannot be shown)"
    return encodable(f"{type(error).__name__}: {message}")


def explain(error: BaseException) -> str:
    """One line: the error, and the innermost line of a plugin through which it passed."""
    summary = describe(error).strip().partition("\n")[0]
    frame = plugin_frame(error)
    return encodable(f"{summary} (in {frame.name}, line {frame.lineno})") if frame else summary


def plugin_frame(error: BaseException) -> traceback.FrameSummary | None:
    """Its ``name`` is the file's path within its package, which tells nothing of its owner."""
    for frame, line in reversed([*traceback.walk_tb(error.__traceback__)]):
        module, file = str(frame.f_globals.get("__name__")), Path(frame.f_code.co_filename)
        if module.partition(".")[0] not in _LIBRARIES:
            depth = module.count(".") + 1 + (file.stem == "__init__")
            return traceback.FrameSummary(str(file), line, Path(*file.parts[-depth:]).as_posix())
    return None


def is_out_of_memory(error: BaseException | None) -> bool:
    """Also if another error followed from that one, as when a capture is then ended."""
    seen = set()
    while error is not None and id(error) not in seen:
        if OUT_OF_MEMORY.search(describe(error)):
            return True
        seen.add(id(error))
        error = error.__cause__ or error.__context__
    return False


def encodable(text: str) -> str:
    """Escape what UTF-8 cannot hold, such as the undecodable bytes of a file's name."""
    return text.encode(errors="backslashreplace").decode()
