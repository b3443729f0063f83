"""What a cell has done, in an SQLite file with clips of its signal beside it."""
