"""The first pass: Markdown, HTML and line wrapping become plain prose."""
