import numpy as np
from faster_whisper.vad import get_vad_model

from legato.recognition.activity import FRAME, VoiceDetector
from tests.support.sound import cut


def test_scores_are_sileros_however_the_audio_is_cut_and_whoever_else_speaks(speech):
    pcm = speech["question"][1]
    pcm = pcm[: len(pcm) // FRAME * FRAME]
    mine, another, scores = VoiceDetector(), VoiceDetector(), []
    for piece in cut(pcm, 1, 1500):
        scores += mine.feed(piece)
        another.feed(speech["story"][1][8000:9000])
    # faster-whisper's own wrapper overwrites the end of the last frame.
    np.testing.assert_allclose(
        scores[:-1], get_vad_model()(pcm.astype(np.float32) / 32768).ravel()[:-1], atol=1e-4
    )
    assert max(scores[:8]) < 0.2 and np.median(scores) > 0.9
