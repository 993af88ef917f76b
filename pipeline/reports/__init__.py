"""What is said about runs: comparisons, their statistics and their charts."""
