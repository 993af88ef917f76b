"""Users' own files: `formats.read` picks the reader that turns a file into a `table.Table`."""
