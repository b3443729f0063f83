"""The commands: argument parsing and printing only. Each verb is a module here."""
