"""One module for each page of the console, with the handlers of its forms."""
