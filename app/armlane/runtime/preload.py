"""Imported once by the fork server, so that children start quickly and share its memory."""

import gc

from armlane.runtime.garbage_collection import configure_garbage_collection


def _preload_service() -> None:
    configure_garbage_collection()  # First, because it also makes the imports faster.

    import armlane.runtime.api_process
    import armlane.runtime.worker_process  # noqa: F401
    from armlane.common.jit import compile_kernels

    compile_kernels()
    # Otherwise every full collection in a child would touch, and so copy, all imported objects.
    gc.freeze()


_preload_service()
