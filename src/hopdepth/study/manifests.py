"""A model's manifest records exactly which files a run uses, so that later jobs need no network."""

from pathlib import Path
from typing import Any

from hopdepth.files import digest
from hopdepth.hub import cached_model
from hopdepth.sources import Source


def manifest(name: str, sources: list[Source], content: str | None = None) -> dict[str, Any]:
    """`content` is a digest of the sources that are folders, and so have no commit."""
    return {
        "name": name,
        "revision": sources[-1].commit or content,
        "identity": digest([content, [(source.hub_id, source.commit, source.random_seed) for source in sources]]),
        "random_seed": sources[0].random_seed,
        "sources": [
            {"hub_id": source.hub_id, "commit": source.commit} if source.hub_id else {"folder": str(source.folder)}
            for source in sources
        ],
    }


def folders(record: dict[str, Any]) -> list[Path]:
    return [Path(source["folder"]) if "folder" in source else cached_model(**source) for source in record["sources"]]


def as_base(record: dict[str, Any]) -> tuple[str, str | None]:
    """The name and revision by which an adapter trained on this model refers to it."""
    top, seed = record["sources"][-1], record["random_seed"]
    twin = f"random-{seed}:" if seed is not None and len(record["sources"]) == 1 else ""
    return twin + (top.get("hub_id") or top["folder"]), top.get("commit")
