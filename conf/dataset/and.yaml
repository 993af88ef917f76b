defaults: [xor, _self_]

name: and
