"""From settings, counts and models to each epoch's plans. No I/O, clock or global generator."""
