"""Kubernetes objects as JSON, and their URL paths."""

import json
from typing import Any

Json = dict[str, Any]


def resource(api_version: str, kind: str, namespace: str | None, name: str, **fields: Any) -> Json:
    """Builds an object. If `metadata` is among the fields, it is merged with the name and namespace."""
    metadata = {"name": name}
    if namespace:
        metadata["namespace"] = namespace
    metadata |= fields.pop("metadata", {})
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata} | fields


def collection_path(api_version: str, kind: str, namespace: str | None = None) -> str:
    """The URL path of a kind's objects, in one namespace or in all."""
    root = "/api/v1" if api_version == "v1" else f"/apis/{api_version}"
    if namespace:
        return f"{root}/namespaces/{namespace}/{plural(kind)}"
    return f"{root}/{plural(kind)}"


def collection_path_of(obj: Json) -> str:
    return collection_path(obj["apiVersion"], obj["kind"], obj["metadata"].get("namespace"))


def path_of(obj: Json) -> str:
    return f"{collection_path_of(obj)}/{obj['metadata']['name']}"


def plural(kind: str) -> str:
    singular = kind.lower()
    if singular.endswith("y"):
        return singular.removesuffix("y") + "ies"
    if singular.endswith("s"):
        return singular + "es"
    return singular + "s"


def merged(base: Json, change: Json) -> Json:
    result = dict(base)
    for key, value in change.items():
        both_maps = isinstance(value, dict) and isinstance(base.get(key), dict)
        result[key] = merged(base[key], value) if both_maps else value
    return result


def list_text(objects: list[Json]) -> str:
    """A v1 List with one object on each line."""
    items = ",\n".join(json.dumps(obj, separators=(",", ":")) for obj in objects)
    return f'{{"apiVersion":"v1","kind":"List","items":[\n{items}\n]}}\n'
