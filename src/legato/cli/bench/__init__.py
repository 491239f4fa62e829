"""`legato bench`: listeners who play a server's speech in real time."""
