"""The endpoints. Their `operation_id`s are published, and generated clients depend on them."""
