"""The reserved pieces at the start of every vocabulary, and their ids."""

SPECIAL_PIECES = ("[PAD]", "[UNK]", "[BLANK]")
PAD_ID, UNKNOWN_ID, BLANK_ID = range(len(SPECIAL_PIECES))
