"""Users' own files: `formats` reads one into a `table`, and `prepare` makes that a dataset."""
