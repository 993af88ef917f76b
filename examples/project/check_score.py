"""Fails a CI job when the score drops: python check_score.py [key=value ...]"""

import sys

import pipeline

LOWEST = 0.9  # a little below today's score

run = pipeline.run("+experiment=shapes", *sys.argv[1:], plugin="plugin.py", config_dir="conf")
score = run.metrics["val/accuracy"]
print(f"val/accuracy is {score:.4f}, and must be at least {LOWEST}.")
sys.exit(0 if score >= LOWEST else 1)
