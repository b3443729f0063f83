"""Recording labelled takes, by prompt or under a robot controller's command."""
