# @package _global_
# Pictures, which a function in plugin.py reads.
defaults:
  - plugin  # the keys of dataset=plugin, with their defaults
  - _self_

dataset:
  loader: image_folders
  params:
    folder: data/shapes
    size: 16
