"""The records and arrays that all other layers exchange."""
