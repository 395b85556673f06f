"""What an API process does for a request: route, recommend, attribute."""
