"""What a stored run is: its fields, its files, and the table of formats. MLflow is not imported."""
