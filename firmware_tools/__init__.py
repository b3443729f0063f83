"""What runs on the Pi or beside it: radio set-up, packet sources, relay, replay and recording."""
