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
        "identity": digest([content, [(source.hub_id, source.commit) for source in sources]]),
        "sources": [
            {"hub_id": source.hub_id, "commit": source.commit} if source.hub_id else {"folder": str(source.folder)}
            for source in sources
        ],
    }


def folders(record: dict[str, Any]) -> list[Path]:
    return [Path(source["folder"]) if "folder" in source else cached_model(**source) for source in record["sources"]]
