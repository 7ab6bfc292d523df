"""A workaround for a race between threads that decode their first response of one API."""

from typing import Any

from kafka.protocol.api_header import ResponseClassRegistry


def pin_response_classes() -> None:
    """Keep the first class that is registered for each API, which its module references.

    Upstream fault: each version's subclass is created on first use, and replaces the registry's weak
    reference. If two threads create the same one, the registered copy can be garbage collected. Every later
    response of that API then raises `ReferenceError`, in all clients of the process.
    """

    def register_if_absent(response_class: Any) -> None:
        ResponseClassRegistry._response_class_registry.setdefault(response_class.API_KEY, response_class)

    ResponseClassRegistry.register_response_class = staticmethod(register_if_absent)
