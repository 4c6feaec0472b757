"""Lists in pages. All pages of one list show the same revision."""

from controller.kube.api import Json, Query, status_error
from controller.simulation.documents import Key
from controller.simulation.selectors import query_filter
from controller.simulation.server.storage import Storage, Table


def list_page(storage: Storage, table: Table, query: Query, limit: int, token: str) -> Json:
    revision, last = parse_token(token) if token else (storage.revision, ("", ""))
    objects = storage.snapshot(table, revision) if token else table.objects
    matches = query_filter(query)
    keys = sorted(key for key, found in objects.items() if key > last and matches(found))
    metadata = {"resourceVersion": str(revision)}
    if 0 < limit < len(keys):
        keys = keys[:limit]
        metadata["continue"] = "/".join((str(revision), *keys[-1]))
    return {
        "apiVersion": query.resource.api_version,
        "kind": f"{query.resource.kind}List",
        "metadata": metadata,
        "items": [objects[key] for key in keys],
    }


def parse_token(token: str) -> tuple[int, Key]:
    """The revision of the list, and the last key of the previous page."""
    parts = token.split("/")
    if len(parts) != 3 or not parts[0].isdigit():
        raise status_error(400, "continue key is not valid")
    return int(parts[0]), (parts[1], parts[2])
