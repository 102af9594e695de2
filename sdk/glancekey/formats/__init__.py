"""The stored bytes, as docs/format.md specifies them."""
