"""The failover policy alone, with no event loop."""

from dataclasses import dataclass

import pytest

from legato.errors import EngineFailed, Overloaded
from legato.failover import Failover, Race, RequestTries, RetryPolicy, Unsayable, VoiceHealth, resume_point


@dataclass(eq=False)
class Voice:
    id: str
    languages: tuple = ("en",)
    remote: bool = True

    def can_say(self, language):
        return language in self.languages


MAIN, SPARE, THIRD = Voice("main", ("en", "zh")), Voice("spare"), Voice("third")
HAN, LOCAL = Voice("han", ("zh",)), Voice("local", remote=False)
ERROR = EngineFailed("No.")


class Voices:
    identify = staticmethod(str.lower)

    def loaded(self, name):
        return {voice.id: voice for voice in (MAIN, SPARE, THIRD)}.get(name.lower())


def health_without(*down):
    health = VoiceHealth(has_fallback=True)
    for voice in down * 3:
        health.failed(voice)
    return health


def failover(*fallbacks, down=()):
    return Failover(MAIN, fallbacks, Voices(), health_without(*down))


@pytest.mark.parametrize(
    ("kinds", "delays"),
    [
        (["refused"], [None]),
        (["transient"] * 3, [0.05, 0.2, None]),
        (["rate limited"] * 4, [0.25, 0.5, 1.0, None]),
        (["stale", "transient", "stale", "stale"], [0, 0.05, 0, None]),
    ],
)
def test_each_kind_of_failure_has_its_tries(kinds, delays):
    policy, tries = RetryPolicy(), RequestTries(0)
    assert [policy.failed(tries, kind, None, 0, started=False) for kind in kinds] == delays


@pytest.mark.parametrize(("now", "started"), [(0, True), (5.99, False)])
def test_a_request_that_has_begun_to_answer_or_is_out_of_time_is_not_sent_again(now, started):
    assert RetryPolicy().failed(RequestTries(0), "transient", None, now, started=started) is None


def test_retry_after_holds_back_every_request_for_at_most_ten_minutes():
    policy = RetryPolicy()
    assert policy.failed(RequestTries(0), "rate limited", 1e9, 0, started=False) is None
    assert policy.wait(RequestTries(10), 10) == (590, False)
    assert policy.wait(RequestTries(597), 597) == (3, True)


def test_a_late_provider_gets_a_rival_only_when_its_passage_is_wanted_next():
    race = Race(MAIN, ["spare", "third"], 1.5, 10)
    assert race.wait(10) == 1.5 and race.next_entrant(11, wanted_next=True) is None
    assert race.next_entrant(12, wanted_next=False) is None and race.wait(12) == 0.05
    assert [race.next_entrant(now, wanted_next=True) for now in (12, 13, 13.5)] == ["spare", None, "third"]
    assert race.wait(14) is None


def test_a_local_voice_is_not_raced_but_is_replaced_at_once_when_it_fails():
    race = Race(LOCAL, ["spare"], 1.5, 0)
    assert race.wait(0) is None and race.next_entrant(99, wanted_next=True) is None
    assert race.failed("local", ERROR) is LOCAL
    assert race.next_entrant(0, wanted_next=False) == "spare"
    assert race.failed("spare", EngineFailed("Did not load.")) is None
    assert not race.entrants and race.failure is ERROR


@pytest.mark.parametrize(("winner", "losers"), [("main", []), ("spare", [MAIN]), ("third", [MAIN, SPARE])])
def test_only_those_with_a_head_start_fail_by_losing_and_nobody_starts_after_a_win(winner, losers):
    race = Race(MAIN, ["spare", "third", "fourth"], 1, 0)
    for now, voice in enumerate([SPARE, THIRD], 1):
        race.loaded(race.next_entrant(now, wanted_next=True), voice)
    assert race.sounded(winner) == losers and list(race.entrants) == [winner]
    race.failed(winner, ERROR)
    assert race.next_entrant(99, wanted_next=True) is None and race.failure is ERROR


def test_three_failures_in_a_row_set_a_voice_aside_until_the_probes_run_out():
    health = VoiceHealth(has_fallback=True)
    health.failed(MAIN)
    health.succeeded(MAIN)
    assert [health.failed(MAIN) for _ in range(4)] == [False, False, True, False]
    waits = list(iter(lambda: health.next_probe(MAIN), None))
    assert waits[:5] == [2, 4, 8, 15, 30] and 600 < sum(waits) < 660
    assert not health.is_down(MAIN) and health.failed(MAIN)
    health.succeeded(MAIN)
    assert health.next_probe(MAIN) is None


def test_with_no_fallback_a_voice_is_never_set_aside():
    health = VoiceHealth(has_fallback=False)
    assert not any(health.failed(MAIN) for _ in range(9))


def test_a_voice_that_did_not_load_is_left_alone_unless_the_server_was_only_full():
    health = health_without()
    health.load_failed("broken", ERROR, 0)
    health.load_failed("crowded", Overloaded("Full.", retry_after=2), 0)
    assert [health.load_failure("broken", now) for now in (299, 301)] == ["No.", None]
    assert health.load_failure("crowded", 1) is None


def test_voices_that_are_set_aside_come_last_and_each_comes_once():
    policy = failover("spare", "THIRD", "third", down=(MAIN, SPARE))
    assert policy.lead is THIRD and policy.fallbacks(THIRD) == ["spare", "main"]
    assert policy.fallbacks(MAIN) == ["third", "spare"]
    assert failover("spare", down=(MAIN, SPARE)).lead is MAIN


def test_when_a_stand_in_wins_its_fallback_keeps_the_rest():
    policy = failover("spare")
    policy.found("zh", HAN)
    with pytest.raises(EngineFailed, match="Neither spare nor han"):
        policy.stand_in(SPARE, "zh", ["en", "zh"])
    assert policy.stand_in(SPARE, "zh", ["zh"]) is HAN
    assert policy.replaced(MAIN, HAN) == [SPARE, HAN] and policy.lead is SPARE


def test_a_break_is_resumed_twice_by_a_fallback_that_knows_the_language():
    policy = failover("unloaded", "spare")
    assert [policy.broke_off(MAIN, ["en"], resumes) for resumes in range(3)] == [SPARE, SPARE, None]
    assert policy.broke_off(MAIN, ["zh"], 0) is MAIN


@pytest.mark.parametrize(
    ("timed", "made", "kept"), [((2, 1.9), 4.0, (2, 1.9)), (None, 4.0, (3, 4.0)), (None, 3.5, (0, 0.5))]
)
def test_a_break_is_resumed_no_later_than_what_was_surely_said(timed, made, kept):
    assert resume_point(timed, [1.0] * 8, [3, 6], 0.5, made) == kept


def test_a_lost_passage_is_held_for_one_last_try_only_before_any_sound():
    policy = failover()
    assert policy.lost(MAIN, ["en"], 10, ERROR, any_sound=True) == "skip"
    assert policy.lost(MAIN, ["ja"], 10, Unsayable("No."), any_sound=False) == "skip"
    assert policy.last_try() is None
    assert policy.lost(HAN, ["zh"], 4000, ERROR, any_sound=False) == "hold"
    assert [policy.last_try(), policy.last_try()] == [MAIN, None]
    assert policy.lost(HAN, ["zh"], 1, ERROR, any_sound=False) == "give up"
