"""Trees from trait matrices, as durable jobs behind HTTP. See docs/services.md."""
