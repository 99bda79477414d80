# The simulated LoCoBot. Its topics have the default names, inside /sim.
topics:
  goal: goal_pose
  reliable: true
driving:
  speed: 0.25
