"""What each column of a table is for: the label, a feature, or an id that groups rows."""
