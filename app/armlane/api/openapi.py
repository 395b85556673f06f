"""Keeps the OpenAPI schema names stable. Generated clients use them as class names."""

from typing import Any, override

from fastapi import FastAPI

SCHEMA_REFERENCE_PREFIX = "#/components/schemas/"

PUBLISHED_NAME_BY_CLASS_NAME = {
    "ArmChangeBody": "ArmChange",
    "DeleteItemsReply": "Deleted",
    "EndEpochBody": "EpochRequest",
    "EraseUserReply": "Erasure",
    "ErrorDetails": "Cause",
    "ErrorReply": "Problem",
    "ExperimentSpec": "Design",
    "FeedbackBody": "Feedback",
    "ItemBody": "Item",
    "ItemView": "StoredItem",
    "LifecycleChangeBody": "LifecycleChange",
    "LivenessReply": "Alive",
    "MergeUsersBody": "Merge",
    "MergeUsersReply": "Merged",
    "PinBody": "Pin",
    "ReadinessReply": "Ready",
    "RecommendBody": "Query",
    "ScoredItem": "Scored",
    "SimilarBody": "SimilarQuery",
    "StatsReply": "Stats",
    "TokenBody": "TokenRequest",
    "TrainingDataSize": "TrainedOn",
}
"""Any other class is published under its own name."""


class StableSchemaApp(FastAPI):
    """Renames the schemas after generation, because pydantic has no option for a schema's name."""

    @override
    def openapi(self) -> dict[str, Any]:
        document: dict[str, Any] = _rename_references(super().openapi())
        schemas = document["components"]["schemas"]
        for class_name, published_name in PUBLISHED_NAME_BY_CLASS_NAME.items():
            schemas[published_name] = schemas.pop(class_name) | {"title": published_name}
        document["components"]["schemas"] = dict(sorted(schemas.items()))
        return document


def _rename_references(node: Any) -> Any:
    """Return a deep copy of the JSON value `node` whose references use the published names."""
    match node:
        case dict():
            return {key: _rename_references(value) for key, value in node.items()}
        case list():
            return [_rename_references(value) for value in node]
        case str() if node.startswith(SCHEMA_REFERENCE_PREFIX):
            name = node.removeprefix(SCHEMA_REFERENCE_PREFIX)
            return SCHEMA_REFERENCE_PREFIX + PUBLISHED_NAME_BY_CLASS_NAME.get(name, name)
        case _:
            return node
