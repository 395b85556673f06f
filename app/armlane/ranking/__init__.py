"""The pipeline that turns candidates into ranked lists."""
