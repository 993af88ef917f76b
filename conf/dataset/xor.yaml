name: xor
n_samples: 4        # 4 is the four corners, their own test set; more gives four clouds
noise: 0.15         # the deviation of each cloud
test_fraction: 0.2  # of the clouds
