"""The base class of validated, immutable values."""

from pydantic import BaseModel, ConfigDict


class FrozenModel(BaseModel):
    """Rejects unknown fields and non-finite numbers. Attribute docstrings describe the fields."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        use_attribute_docstrings=True,
    )
