defaults: [shared/rule@_here_, _self_]

name: lesson
iterations: 100  # each draws one positive and one negative example
