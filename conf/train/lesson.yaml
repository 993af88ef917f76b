name: lesson
iterations: 100  # each draws one positive and one negative example
