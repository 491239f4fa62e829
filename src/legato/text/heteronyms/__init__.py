"""English words that are spelt alike and said differently, such as the two of "record the record"."""
