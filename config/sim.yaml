# The simulated LoCoBot. Its topics have the default names, inside /sim.
topics:
  reliable: true
driving:
  speed: 0.25
