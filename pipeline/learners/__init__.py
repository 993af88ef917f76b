"""The perceptron rule (`kernel`), and the learners that are settings of it (`learners`)."""
