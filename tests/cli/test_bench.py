import itertools
import json
import socket

import numpy as np
import pytest

import legato as library
from legato.cli.bench.playback import SimulatedPlayback
from legato.cli.bench.replies import made_up_replies
from legato.cli.bench.report import percentile
from tests.support.providers.base import KEY, Behaviour
from tests.support.providers.over_http import OpenAISpeech
from tests.support.server import running_app
from tests.support.tone import ToneEngine


def played(*arrivals):
    """Each arrival is a time and its audio, 100 ms a character: `#` is sound, `.` near silence."""
    playback = SimulatedPlayback(asked_at=0.0)
    for now, audio in arrivals:
        levels = [-32768 if tenth == "#" else 20 for tenth in audio]
        playback.receive(np.repeat(levels, 100).astype(np.int16), 1000, now)
    return playback


def test_silence_does_not_stop_the_clock():
    assert played((0.01, "..."), (0.02, ".."), (0.4, ".#")).first_audio == 0.4
    assert played((0.01, "...")).first_audio is None


def test_audio_that_keeps_ahead_never_stalls_even_with_a_long_pause():
    playback = played((0.1, "###"), (0.39, "#........"), (0.6, "##."))
    assert playback.stalls == []
    assert (playback.ends_at, playback.seconds) == pytest.approx((1.6, 1.5))


def test_a_late_piece_is_a_stall_and_moves_the_rest():
    playback = played((0.1, "##"), (0.8, "##"), (1.0, "#"))
    assert (playback.stalls, playback.ends_at) == ([pytest.approx(0.5)], pytest.approx(1.1))


@pytest.mark.parametrize("filler", [[(0.0, "." * 20)], [(tenth / 10, ".") for tenth in range(2, 15)]])
def test_silence_does_not_cover_a_stall(filler):
    assert played((0.0, "##"), *filler, (1.5, "#")).stalls == [pytest.approx(1.05)]


def test_small_delays_add_up():
    assert played(*[(step * 0.115, "#") for step in range(3)]).stalls == [pytest.approx(0.03)]


def test_percentiles_are_measured_values():
    assert [percentile(range(100, 0, -1), rank) for rank in (50, 95, 99)] == [50, 95, 99]
    assert percentile([7], 99) == 7


def test_the_built_in_sentences_hardly_repeat():
    sentences = " ".join(itertools.islice(made_up_replies(), 200)).split(". ")
    assert len(set(sentences)) > 0.98 * len(sentences)


def test_against_a_compatible_server_with_a_stall_and_a_refusal(legato, folder):
    (folder / "replies.txt").write_text("Go.\n\n")
    with OpenAISpeech(Behaviour(latency=0.1)) as server:
        server.script(Behaviour(), Behaviour(fault="limited"), Behaviour(interval=0.6))
        flags = ["--url", server.base_url, "--api-key", KEY, "--model", "mine", "-f", "replies.txt"]
        figures = json.loads(legato("bench", *flags, "-n", 3, "--duration", 0, "--json").text)
    assert (figures["replies"], figures["refusals"], figures["failures"]) == (2, 1, 0)
    assert figures["stalls"] >= 1 and figures["first_audio_ms"]["p99"] >= 100
    assert figures["audio_seconds"] == 0.3 and server.requests[-1].fields["model"] == "mine"


def test_a_listener_asks_again_only_when_the_reply_has_played(legato, folder, provider):
    (folder / "replies.txt").write_text("Six go")
    legato("bench", "--url", provider.base_url, "-f", "replies.txt", "--duration", 1)
    asked = [request.arrived for request in provider.requests][1:]
    assert all(later - earlier >= 0.29 for earlier, later in itertools.pairwise(asked))
    assert 1 <= len(asked) <= 4


def test_against_legato(legato):
    settings = library.Settings(voice="tone:a", conversation={"enabled": False})
    with running_app(library.create_app(settings, engines={"tone": ToneEngine()})) as url:
        table = legato("bench", "--url", url.removeprefix("http://"), "-n", 2, "--duration", 0).text
    rows = {line[:12].strip(): line[13:] for line in table.splitlines()}
    assert (rows["Replies"], rows["Failures"]) == ("2", "0")
    assert all(rank in rows["First audio"] for rank in ("p50", "p95", "p99"))


def test_failures_are_counted_and_named(legato, provider):
    provider.script(Behaviour(), Behaviour(fault="cut"))
    result = legato("bench", "--url", provider.base_url, "--duration", 0, "--json")
    assert (result.status, json.loads(result.out)["failures"]) == (1, 1)
    assert "cut short" in result.err


def test_no_server_is_one_line(legato):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        assert "Check --url" in legato("bench", "--url", f"127.0.0.1:{unused.getsockname()[1]}").error


def test_no_key_is_taken_from_the_vendors_variable(legato, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with OpenAISpeech() as server:
        assert "HTTP 401" in legato("bench", "--url", server.base_url).error
