defaults: [xor, _self_]

name: or
