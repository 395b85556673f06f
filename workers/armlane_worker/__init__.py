"""The worker, which aggregates metrics and publishes epochs, and the trainers that it uses."""
