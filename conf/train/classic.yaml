defaults: [shared/rule@_here_, _self_]

name: classic
epochs: 10      # passes over the data; it stops early after a pass with no update
shuffle: true   # false shows the examples in the data's own order
balance: false  # true shows every class equally often in each pass
jitter: 0       # images: each pass also shows copies, moved by up to so many pixels
keep: last      # last, average or best
