"""MotionNet's starting weights, which are learnt from simulated reflectors alone."""
