"""The operator's console. Its pages are rendered on the server, and need no other host."""
