import pytest

from tests.support.heard import spoken


@pytest.fixture(scope="session")
def speech():
    texts = {
        "question": "What is the capital of France?",
        "request": "I would like to book a table for tomorrow evening.",
        "story": "My last job was at a small company that made medical software.",
        "thanks": "Thank you.",
        "wait": "Wait a moment.",
    }
    clips = spoken(texts.values())
    return {name: (text, clips[text]) for name, text in texts.items()}
