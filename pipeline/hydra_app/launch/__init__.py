"""Launchers run jobs, hooks surround each job, and a search proposes jobs."""
