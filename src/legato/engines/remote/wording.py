"""Keeping a user's text from being read as a provider's markup, and naming its language."""

import re

# A tag's brackets, with the marks of `<#0.5#>` and `<|endofprompt|>`. Those of "a < b" and "x<5" stay.
_TAG = r"<[#|]+|[#|]+>|<(?![\s\d=])|(?<![\s\d=])>"

#: Pauses such as `<#0.5#>`, and sounds or pronunciations such as `(laughs)`.
MINIMAX_MARKUP = re.compile(_TAG + r"|[()（）]")
#: SSML, control tokens, and sounds or pronunciations such as `[breath]`. Qwen's models share the tokens.
ALIBABA_MARKUP = re.compile(_TAG + r"|[\[\]]")

# English and Chinese are left to the provider's own detection: a phrase may mix them, and `en` is also
# what any Latin script is called when the stream names no language.
_LANGUAGE_NAMES = {
    "de": "German",
    "es": "Spanish",
    "fr": "French",
    "it": "Italian",
    "ja": "Japanese",
    "ko": "Korean",
    "pt": "Portuguese",
    "ru": "Russian",
}


def without(markup: re.Pattern[str], text: str) -> str:
    """The text with spaces for the markup's delimiters, so that its words keep their offsets."""
    return markup.sub(lambda found: " " * len(found[0]), text)


def language_name(language: str) -> str | None:
    """The English name by which MiniMax and Qwen know a language, or None to let them detect it."""
    return _LANGUAGE_NAMES.get(language.partition("-")[0].lower())
