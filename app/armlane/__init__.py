"""A self-hosted recommendation service that runs its own experiments."""
