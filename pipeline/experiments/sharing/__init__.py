"""Handing runs over: export to a ZIP file, and import from one."""
