"""Pictures for slides. Every plot is a function from plain values to the bytes of a PNG."""
