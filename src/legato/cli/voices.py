"""`legato voices`."""

import asyncio
import json
from contextlib import aclosing

from legato.cli.messages import tell
from legato.config import Settings
from legato.engines.base import VoiceInfo
from legato.protocol.http_speech import voice_list
from legato.speech.service import SpeechService


def run(search: str, language: str | None, as_json: bool) -> None:
    settings = Settings()
    voices, default = asyncio.run(_catalog(settings))
    voices = [voice for voice in voices if search.lower() in voice.name.lower() and _speaks(voice, language)]
    voices.sort(key=lambda voice: (voice.name != default, not voice.installed, voice.name.lower()))
    if as_json:
        print(json.dumps(voice_list(voices, default), ensure_ascii=False))
        return
    if not voices:
        tell("No voice matches.")
    width = max((len(voice.name) for voice in voices), default=0)
    for voice in voices:
        notes = ["default"] * (voice.name == default) + ["ready"] * voice.installed
        # eSpeak gives this voice the same phonemes for both.
        notes += ["confuses the first and fourth tones"] * ("zh_CN-huayan" in voice.name)
        notes += [
            f"alias {alias}"
            for alias, target in settings.aliases.items()
            if voice.name in (target, f"piper:{target}")
        ]
        print(f"{voice.name:{width}}  {','.join(voice.languages) or '-':6}  {', '.join(notes)}".rstrip())


async def _catalog(settings: Settings) -> tuple[list[VoiceInfo], str]:
    async with aclosing(SpeechService(settings)) as service:
        voices, default = await service.voices(), service.default_voice
    if all(voice.name != default for voice in voices):
        voices.append(VoiceInfo(default, installed=False))
    return voices, default


def _speaks(voice: VoiceInfo, language: str | None) -> bool:
    def base(code: str) -> str:
        return code.replace("_", "-").partition("-")[0].lower()

    return language is None or base(language) in map(base, voice.languages)
