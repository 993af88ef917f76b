# With one objective, as here, this is tpe.
defaults: [tpe]
