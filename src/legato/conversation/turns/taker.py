"""Turn taking and barge-in, as one state machine. It is given events and times, and does no I/O.

The user and the reply each have a phase, and every change of either is in this module.

    user    (none)      -- two frames of speech -------------> TALKING       holds a reply
            TALKING     -- a short silence ------------------> RECOGNISING   soon asks the turn model too
            RECOGNISING -- words ----------------------------> PAUSED        drops a reply, starts a draft
            RECOGNISING -- noise, an echo or "mm-hm" --------> PAUSED        with no words
            either      -- more speech ----------------------> TALKING       discards the draft
            PAUSED      -- enough silence, or submit --------> (none)        answers, asks again or discards

    reply   (none)      -- words at a short silence ---------> DRAFT         never heard, never stored
            DRAFT       -- the turn ends --------------------> THINKING      a greeting starts here
            THINKING    -- first audio ----------------------> SPEAKING
            SPEAKING    -- played to its end ----------------> (none)        stored whole
            either      -- words, lasting speech, a command -> (none)        stored as far as it was heard

Every turn ends in exactly one `Answer`, `StoreTurn` or `Discard`. A turn that drops a reply which has barely
begun continues the turn before it, and the two are stored as one.

Silence is counted in audio, so a client may send faster than real time; once the audio stops coming,
it is counted on the clock.
"""

import itertools
import math
from dataclasses import dataclass
from enum import Enum, auto
from typing import Literal

from legato.config.conversation import ConversationSettings
from legato.conversation.turns import signals, wording
from legato.conversation.turns.idleness import Idleness
from legato.conversation.turns.signals import FRAME_SECONDS, DiscardReason, Ending, Transcript, TurnTimes
from legato.conversation.turns.user_turn import ONSET_FRAMES, SPEECH, STILL_SPEECH, UserPhase, UserTurn

#: A soft first sound scores over this, and up to so many such frames count towards the turn's length.
_SOFT_START, _SOFT_FRAMES = 0.1, 8
#: The silence at which recognition starts.
SHORT_SILENCE = 2 * FRAME_SECONDS
#: The silence at which the turn model is asked. Most gaps between words are shorter, and so cost nothing.
JUDGED_SILENCE = 5 * FRAME_SECONDS
#: How long the turn model is waited for once the words are known: less than a draft needs to make a sound.
JUDGEMENT_WAIT = 0.15
#: How soon after a turn's end speech must start to continue it, unless nothing of the reply has been heard.
REPAIR_WINDOW = 2.0
#: How late a message of audio may be before the wait for it counts as silence.
NETWORK_GRACE = 0.3
#: How long a client that has come back is given to send the audio that it has kept.
_RESEND_WAIT = 2.0
#: Silence beyond this many seconds is not sent to the recogniser.
RECORDED_SILENCE = 1.0
#: How long a session that is ending waits for the words of the turn under way.
LAST_WORDS_WAIT = 5.0
#: How many times in a row the user is asked to repeat. A television must not be asked for ever.
_MOST_ASKS = 2
_LONGEST_WAITING_TEXT = 100_000
_EPSILON = 1e-6


class _ReplyPhase(Enum):
    DRAFT = auto()
    THINKING = auto()
    SPEAKING = auto()


@dataclass(slots=True)
class _Reply:
    number: int
    phase: _ReplyPhase
    playing: bool = False
    #: Whether the user is speaking over it, and whether it is paused for that.
    contested: bool = False
    held: bool = False
    asks_again: bool = False
    #: The turn that it answers and when that ended, if silence ended it, which may have been a mistake.
    after: tuple[UserTurn, float] | None = None


class TurnTaker:
    def __init__(self, rules: ConversationSettings, longest_turn: float, *, judged: bool = False) -> None:
        """`judged`: there is a turn model to ask."""
        self._rules = rules
        self._longest_turn = longest_turn
        self._judged = judged
        self._client = signals.Abilities()
        self._attached = False
        self._numbers = itertools.count(1)
        self._turn: UserTurn | None = None
        self._reply: _Reply | None = None
        self._announced: signals.State | None = None
        self._actions: list[signals.Action] = []
        self._now = self._audio_due = self._alive_at = 0.0
        self._frames = self._speech_frames = self._soft_frames = self._asks = 0
        self._ignoring = self._draining = False
        self._sounded_until = -math.inf
        self._idleness = Idleness(rules)
        self._leave_at = math.inf
        #: Set once the session is to end, which it does as soon as the last words are stored.
        self.leaving: Ending | None = None
        #: Set once the session is over; nothing happens after that.
        self.ending: Ending | None = None

    def handle(self, event: signals.Input, now: float) -> list[signals.Action]:
        """What to do about `event`, in order."""
        if self.ending:
            return []
        self._now = now
        if not self.leaving or isinstance(event, Transcript | signals.Leave):
            self._receive(event)
        self._follow_silence()
        if not self.leaving:
            self._follow_idleness()
        if self.leaving:
            self._follow_leaving()
        if self.state != self._announced and (self._answers or self.ending is Ending.IDLE):
            self._announced = self.state
            self._do(signals.Announce(self.state))
        if (reply := self._open_reply) and not reply.playing:
            reply.playing = True
            self._do("play")
        actions, self._actions = self._actions, []
        return actions

    @property
    def state(self) -> signals.State:
        if self.ending:
            return "suspended"
        if reply := self._open_reply:
            return "speaking" if reply.phase is _ReplyPhase.SPEAKING else "thinking"
        return "listening"

    @property
    def is_quiet(self) -> bool:
        """Whether a client is there, and neither side has the floor."""
        return self._answers and not (self._turn or self._reply)

    @property
    def final_at(self) -> float:
        """When the reply may act on its turn: after as long a pause as an unfinished turn is given."""
        reply = self._open_reply
        if reply is None or reply.contested or not self._answers:
            return math.inf
        if reply.after is None:
            return 0.0
        due = min(reply.after[0].spoke_at + self._rules.unfinished_wait, reply.after[1] + REPAIR_WINDOW)
        return math.inf if self._client.resume and self._alive_at < due else due

    @property
    def recording(self) -> bool:
        """Whether the latest frame, and those kept from before it, belong to the open recognition."""
        turn = self._turn
        return turn is not None and not turn.submitted and turn.silence <= RECORDED_SILENCE

    @property
    def defers_microphone(self) -> bool:
        """Whether frames should wait: the turn was cut at its limit, so they belong to the next."""
        return self._turn is not None and self._turn.at_limit and self._turn.phase is not UserPhase.PAUSED

    @property
    def ignores_microphone(self) -> bool:
        tail = self._now < self._sounded_until + self._rules.half_duplex_tail
        return self._rules.half_duplex and (self._open_reply is not None or tail)

    @property
    def deadline(self) -> float:
        """When to send a tick, if nothing else happens first."""
        if self.leaving:
            return self._leave_at
        turn, idle = self._turn, self._idleness.deadline
        if turn and not self._client.resume and (wanted := self._silence_wanted(turn)) is not None:
            return min(idle, self._audio_due + wanted - turn.silence)
        return min(idle, turn.judging_until or idle) if turn else idle

    @property
    def _answers(self) -> bool:
        """Whether anybody would hear a reply."""
        return self._attached and not self.leaving

    @property
    def _submit_only(self) -> bool:
        return self._rules.submit_only or self._client.submit

    def _receive(self, event: signals.Input) -> None:
        turn, reply = self._turn, self._open_reply
        match event:
            case signals.Connected(greet, abilities):
                self._client, self._attached, self._announced = abilities, True, None
                self._touch()
                self._audio_due = max(self._audio_due, self._now + _RESEND_WAIT * abilities.resume)
                if reply and reply.contested and turn:
                    self._cut_reply(turn)
                elif reply:
                    rest = self._new_reply()
                    rest.after, rest.asks_again = reply.after, reply.asks_again
                    self._do(signals.Resend(rest.number))
                elif greet and not turn:
                    self._do(signals.Greet(self._new_reply().number))
            case signals.VadFrame():
                self._on_frame(event)
            case signals.Partial(number) if turn and turn.number == number:
                self._on_partial(turn, event)
            case Transcript(attempt) if turn and (turn.attempt, turn.phase) == (
                attempt,
                UserPhase.RECOGNISING,
            ):
                self._on_transcript(turn, event)
            case signals.Judgement(attempt, finished) if turn and turn.attempt == attempt and turn.judged:
                turn.finished, turn.judging_until = finished, None
            case signals.Playing(number) if reply and reply.number == number:
                self._touch()
                reply.phase = _ReplyPhase.SPEAKING
            case signals.ReplyPlayed(number) if reply and reply.number == number:
                self._resume()
                self._close_reply("finish")
            case signals.Say(text) if reply and not self._client.clear:
                self._wait_with(text)
            case signals.Say(text):
                self._drop_reply()
                self._drop_turn("typed_over")
                self._answer(text, TurnTimes(self._now, self._now, self._now))
            case "submit" if turn:
                turn.spoke_at = self._now
                self._submit(turn)
            case "interrupt" if reply:
                self._close_reply("drop")
            case "detach":
                self._attached = False
                self._drop_reply()
                if turn and not turn.submitted:
                    turn.cut_off = turn.silence < turn.patience(self._rules)
            case "lose_link":
                self._attached = False
                self._discard_draft()
            case "alive":
                self._alive_at = self._now
            case "speak_up" if self.is_quiet:
                self._touch()
                self._do(signals.SpeakUp(self._new_reply().number))
            case "drain":
                self._draining = True
            case signals.Leave(ending):
                self._leave(ending)

    # The user

    def _on_frame(self, frame: signals.VadFrame) -> None:
        self._audio_due = self._now + min(frame.batch, 1.0) + NETWORK_GRACE
        self._alive_at = self._now
        self._frames += 1
        turn = self._turn
        talking = turn is not None and turn.phase is UserPhase.TALKING
        voiced = frame.probability >= (STILL_SPEECH if talking else SPEECH)
        ignored = self.ignores_microphone or (turn is not None and turn.submitted)
        if voiced and ignored and not self._ignoring:
            self._do(signals.Discard("not_listening"))
        self._ignoring, voiced = ignored and (voiced or self._ignoring), voiced and not ignored
        self._speech_frames = self._speech_frames + 1 if voiced else 0
        self._soft_frames = self._soft_frames + 1 if frame.probability >= _SOFT_START else 0
        if turn is None:
            if self._speech_frames >= ONSET_FRAMES:
                self._begin_turn(frame)
        elif not turn.submitted:
            turn.in_echo = frame.echo if voiced or talking else turn.in_echo
            turn.length += FRAME_SECONDS if self.recording else 0
            if voiced and (talking or self._speech_frames >= ONSET_FRAMES):
                self._go_on(turn, frame)
            elif not voiced:
                turn.silence += FRAME_SECONDS
            if turn.length >= self._longest_turn:
                self._do("refuse_long_turn")
                turn.at_limit = True
                self._submit(turn)

    def _begin_turn(self, frame: signals.VadFrame) -> None:
        reply = self._open_reply
        sounding = self.state == "speaking"
        turn = self._turn = UserTurn(
            next(self._numbers),
            spoke_at=self._now,
            first_frame=self._frames,
            length=min(self._soft_frames, _SOFT_FRAMES) * FRAME_SECONDS,
            over_reply=reply is not None and not reply.asks_again,
            over_sound=sounding,
            in_echo=frame.echo,
        )
        if reply and self._client.clear:
            if reply.after and (not sounding or self._now <= reply.after[1] + REPAIR_WINDOW):
                turn.continues, turn.first_frame = True, reply.after[0].first_frame
            reply.contested = True
            if self._client.hold or not sounding:
                reply.held = True
                self._do("hold")
        self._do(signals.Listen(turn.number))

    def _go_on(self, turn: UserTurn, frame: signals.VadFrame) -> None:
        if turn.phase is UserPhase.RECOGNISING or turn.judged:
            self._do("cancel_transcribe")
        self._discard_draft()
        turn.go_on(frame, self._now)
        if self._contested and turn.has_lasted(frame):
            self._cut_reply(turn)

    def _on_partial(self, turn: UserTurn, partial: signals.Partial) -> None:
        # An objection need not wait until it has outlasted a murmur.
        objects = self._contested and turn.phase is UserPhase.TALKING and wording.is_objection(partial.text)
        if objects and not turn.is_echo(partial.text, partial.said, partial.unsaid):
            self._cut_reply(turn)
        if turn.phase is not UserPhase.PAUSED:
            self._caption(turn, partial.text)

    def _cut_reply(self, turn: UserTurn) -> None:
        """Drop the reply before the turn's words are known. If there are none, it is carried on."""
        turn.cut_reply = turn.over_reply
        self._close_reply("drop")

    def _submit(self, turn: UserTurn) -> None:
        turn.submitted, turn.ended_at = True, self._now
        if turn.phase is UserPhase.TALKING or (turn.phase is UserPhase.PAUSED and turn.failed):
            self._recognise(turn)

    def _wait_with(self, text: str) -> None:
        """Keep typed text, in place of speech, as the turn that follows the reply."""
        earlier = self._turn.words if self._turn and self._turn.submitted else ""
        if len(earlier) > _LONGEST_WAITING_TEXT:
            self._do("refuse_long_turn")
            return
        self._drop_turn(None if earlier else "typed_over")
        words = text if earlier in ("", text) else f"{earlier} {text}"
        self._turn = UserTurn(
            next(self._numbers), self._now, phase=UserPhase.PAUSED, words=words, submitted=True
        )

    def _recognise(self, turn: UserTurn) -> None:
        turn.phase, turn.attempt = UserPhase.RECOGNISING, next(self._numbers)
        self._do(signals.Transcribe(turn.attempt))

    def _on_transcript(self, turn: UserTurn, transcript: Transcript) -> None:
        turn.phase, turn.failed, turn.dismissed = UserPhase.PAUSED, transcript.text is None, None
        if turn.judging_until:
            turn.judging_until = self._now + JUDGEMENT_WAIT
        if not wording.has_words(text := (transcript.text or "").strip()):
            return
        if not turn.words:
            if dismissed := self._dismissal(turn, text, transcript):
                turn.dismissed = dismissed
                return
            turn.continues &= wording.has_barely_begun(transcript.said, transcript.unsaid)
        self._touch()
        turn.words = text
        if self._contested:
            self._close_reply("drop")
        self._caption(turn, text)
        may_end = not (self._submit_only or self._open_reply or wording.is_unfinished(text))
        if self._rules.speculate and may_end and self._answers:
            self._do(signals.StartReply(self._new_reply(_ReplyPhase.DRAFT).number, text, turn.continues))

    def _dismissal(self, turn: UserTurn, text: str, transcript: Transcript) -> DiscardReason | None:
        """Why these words, the turn's first, are no reason to answer."""
        said, unsaid = transcript.said, transcript.unsaid
        if turn.is_echo(text, said, unsaid):
            return "echo"
        if not turn.over_reply or (self._submit_only and not self._client.clear):
            return None  # They stop no reply, or start none unless they are submitted.
        # The rest of a turn is often one small word, which must not pass for a murmur that was misheard.
        seconds = math.inf if turn.continues else turn.length - turn.silence
        return "murmur" if wording.is_backchannel(text, said, unsaid, seconds) else None

    def _caption(self, turn: UserTurn, text: str) -> None:
        # While a reply is only held, what the microphone hears may well be that reply.
        if text and (turn.words or not self._open_reply):
            turn.caption = text
            self._do(signals.Caption(text))

    def _silence_wanted(self, turn: UserTurn) -> float | None:
        """The silence at which the turn next moves on; None if silence will not move it."""
        if turn.phase is UserPhase.TALKING:
            return SHORT_SILENCE
        if turn.phase is UserPhase.RECOGNISING:
            return self._rules.end_of_turn if turn.ended_at is None else None
        if self._submit_only and (turn.words or (turn.failed and not self._contested)):
            return None
        if turn.words:
            return None if self._open_reply or turn.judging_until else turn.patience(self._rules)
        return turn.patience_without_words(self._rules)

    def _follow_silence(self) -> None:
        while turn := self._turn:
            known_until = self._alive_at if self._client.resume else self._now
            silence = turn.silence + max(0.0, known_until - self._audio_due) + _EPSILON
            self._follow_model(turn, silence)
            wanted = self._silence_wanted(turn)
            enough = wanted is not None and silence >= wanted
            waits_for_reply = turn.words and self._open_reply
            if turn.phase is UserPhase.PAUSED and (enough or turn.submitted) and not waits_for_reply:
                self._end_turn(turn)
            elif not enough:
                return
            elif turn.phase is UserPhase.TALKING:
                self._recognise(turn)
            else:
                turn.ended_at = self._now

    def _follow_model(self, turn: UserTurn, silence: float) -> None:
        paused = turn.phase is UserPhase.PAUSED
        if turn.judged:
            if turn.judging_until and self._now + _EPSILON >= turn.judging_until:
                turn.judging_until = None
        elif self._judged and silence >= min(JUDGED_SILENCE, self._rules.end_of_turn):
            moot = turn.submitted or self._submit_only or (paused and not turn.words)
            if turn.phase is not UserPhase.TALKING and not moot:
                turn.judged, turn.judging_until = True, self._now + JUDGEMENT_WAIT if paused else math.inf
                self._do(signals.Judge(turn.attempt, self._frames - turn.first_frame))

    def _end_turn(self, turn: UserTurn) -> None:
        self._turn, self._speech_frames = None, 0
        if turn.failed:
            # The words so far are only a part, which must not be answered as the whole. Nobody can be asked
            # again after a hang-up, though.
            turn.words = "" if self._answers else turn.caption
        if turn.words:
            waited_longer = not turn.submitted and turn.patience(self._rules) > self._rules.end_of_turn
            ended = self._now if waited_longer or turn.ended_at is None else turn.ended_at
            self._answer(turn.words, TurnTimes(turn.spoke_at, ended, self._now), turn)
        else:
            self._discard(turn)
        self._do("stop_listening")

    def _discard(self, turn: UserTurn) -> None:
        if turn.caption:
            self._do(signals.Caption(""))
        self._do(signals.Discard(reason := turn.discard_reason))
        self._resume()
        if not self._answers or self._reply:
            return
        if turn.cut_reply and not turn.failed:
            self._do(signals.SayRest(self._new_reply().number))
        elif (
            reason == "not_understood"
            and self._asks < _MOST_ASKS
            and (turn.submitted or not self._submit_only)
        ):
            self._asks += 1
            reply = self._new_reply()
            reply.asks_again = True
            self._do(signals.AskAgain(reply.number))

    def _drop_turn(self, reason: DiscardReason | None) -> None:
        if self._turn:
            self._turn, self._speech_frames = None, 0
            self._do("stop_listening")
            if reason:
                self._do(signals.Discard(reason))

    # The reply

    @property
    def _open_reply(self) -> _Reply | None:
        """The reply that the client knows of."""
        return self._reply if self._reply and self._reply.phase is not _ReplyPhase.DRAFT else None

    @property
    def _contested(self) -> bool:
        return self._reply is not None and self._reply.contested

    def _new_reply(self, phase: _ReplyPhase = _ReplyPhase.THINKING) -> _Reply:
        self._reply = _Reply(next(self._numbers), phase)
        return self._reply

    def _answer(self, text: str, times: TurnTimes, turn: UserTurn | None = None) -> None:
        continues, self._asks = turn is not None and turn.continues, 0
        cut_off = turn is not None and (turn.cut_off or turn.failed)
        if cut_off or not self._answers:
            self._discard_draft()
            self._do(signals.StoreTurn(text, continues, cut_off))
            return
        if (reply := self._reply) is None:
            reply = self._new_reply()
            self._do(signals.StartReply(reply.number, text, continues))
        reply.phase = _ReplyPhase.THINKING
        reply.after = (turn, self._now) if turn and not turn.submitted else None
        self._touch()
        # Announced anew even if the last reply was dropped while it was still being thought about.
        self._announced = None
        self._do(signals.Answer(text, times, continues))

    def _discard_draft(self) -> None:
        if self._reply and self._reply.phase is _ReplyPhase.DRAFT:
            self._reply = None
            self._do("discard_draft")

    def _resume(self) -> None:
        if reply := self._reply:
            if reply.held:
                self._do("resume")
            reply.contested = reply.held = False

    def _close_reply(self, how: Literal["drop", "finish"]) -> None:
        if self.state == "speaking":
            self._sounded_until = self._now
        if turn := self._turn:
            turn.continues &= how == "drop"
            if not self._client.clear:
                # The wait for the reply's end is no part of the turn's latency.
                turn.spoke_at, turn.ended_at = self._now, None
        self._reply = None
        self._touch()
        self._do(how)

    def _drop_reply(self) -> None:
        self._discard_draft()
        if self._reply:
            self._close_reply("drop")

    # The session

    def _touch(self) -> None:
        self._idleness.touch(self._now)

    def _follow_idleness(self) -> None:
        if self._turn and self._turn.phase is UserPhase.TALKING:
            self._touch()
        if self._draining and self._turn is None and self._reply is None:
            self._leave(Ending.SHUTDOWN)
        elif (idle := self._idleness.check(self._now + _EPSILON)) == "warn":
            self._do("warn_idle")
        elif idle == "pause":
            self._leave(Ending.IDLE)

    def _leave(self, ending: Ending) -> None:
        self.leaving = self.leaving or ending
        self._leave_at = min(self._leave_at, self._now + LAST_WORDS_WAIT)
        self._drop_reply()
        if ending in (Ending.DELETED, Ending.TAKEN_OVER):
            self._drop_turn("conversation_gone")
        elif self._turn and not self._turn.submitted:
            self._submit(self._turn)

    def _follow_leaving(self) -> None:
        self._follow_silence()
        if (turn := self._turn) and self._now >= self._leave_at - _EPSILON:
            turn.failed = True
            self._end_turn(turn)
        if not self._turn:
            self.ending = self.leaving

    def _do(self, action: signals.Action) -> None:
        self._actions.append(action)
