"""Tables in and out, atomic writes, format versions and provenance."""
