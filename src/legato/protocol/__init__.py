"""Wire messages and their legal order, without I/O."""
