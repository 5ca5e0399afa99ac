"""Addresses as they go over the wire."""

from urllib.parse import quote, urlsplit

from yarl import URL


def as_typed(address: str) -> URL:
    """A signature covers the path and the query as they are spelled, so no escape may change."""
    parts = urlsplit(address)
    target = quote(
        parts.path + (f"?{parts.query}" if parts.query else ""), safe="%/:?@!$&'()*+,;=[]|"
    )
    return URL(f"{URL(f'{parts.scheme}://{parts.netloc}')}{target}", encoded=True)
