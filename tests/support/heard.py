"""What a microphone might pick up, as int16 at 16 kHz: speech from the real voices, and noises."""

import numpy as np

import legato
from tests.support.kokoro import voices_dir

RATE = 16000
NOISES = ("silence", "hiss", "hum", "clicks", "cough")


def spoken(texts, voice="en_US-john-medium"):
    """A clip for each text, as a turn has it: 300 ms before the speech, and faint room noise."""
    engines = {"kokoro": {"voices_dir": voices_dir()}} if voice.startswith("kokoro:") else {}
    clips = {}
    with legato.Speaker(voice, settings=legato.Settings(engines=engines)) as speaker:
        for text in texts:
            events = speaker.stream(text, sample_rate=RATE, seed=1)
            pcm = np.concatenate([event.pcm for event in events if isinstance(event, legato.Audio)])
            padded = np.pad(pcm * 0.7, (4800, 3200))
            clips[text] = (padded + np.random.default_rng(0).normal(0, 15, len(padded))).astype(np.int16)
    return clips


def noise(kind, seed=0):
    """Two seconds of one of NOISES."""
    chance, times = np.random.default_rng(seed), np.arange(2 * RATE) / RATE
    white = chance.normal(0, 1, len(times))
    match kind:
        case "silence":
            sound = 0 * white
        case "hiss":
            sound = 0.05 * white
        case "hum":
            sound = sum(
                0.1 / n * np.sin(2 * np.pi * chance.choice([50, 60]) * n * times) for n in range(1, 9)
            )
        case "clicks":
            sound = 0.3 * white * np.exp(-(times % chance.uniform(0.15, 0.5)) * 600)
        case "cough":
            sound = _cough(chance, times - 0.3, white) + 0.7 * _cough(chance, times - 0.75, white)
    return (np.clip(sound, -1, 1) * 32767).astype(np.int16)


def _cough(chance, times, white):
    """A burst of breath that ends voiced, through the resonances of an open throat."""
    since = np.maximum(times, 0)
    pulses = np.diff(np.floor(chance.uniform(150, 280) * (since - 0.4 * since**2)), prepend=0) > 0
    voiced = 12 * pulses * np.exp(-(((since - 0.15) / 0.06) ** 2))
    source = (white * np.exp(-since * 12) + voiced) * (times > 0)
    hertz = np.fft.rfftfreq(len(times), 1 / RATE)
    throat = sum(
        1 / (1 + 1j * (hertz - peak * chance.uniform(0.85, 1.15)) / 120) for peak in (600, 1400, 2600)
    )
    sound = np.fft.irfft(np.fft.rfft(source) * throat)
    return 0.6 * sound / np.abs(sound).max()
