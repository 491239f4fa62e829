"""How Mandarin text is pronounced: its words, the pinyin of each character, and Kokoro's symbols for that."""
