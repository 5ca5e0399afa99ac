"""Back ends: each turns a `Request` into a `Reply`."""
