"""Turn taking and barge-in, as one state machine. It is given events and times, and does no I/O.

The user and the reply each have a phase, and every change of either is in this module.

    user    (none)      -- two frames of speech -------------> TALKING       holds a reply
            TALKING     -- a short silence ------------------> RECOGNISING
            RECOGNISING -- words ----------------------------> PAUSED        drops a reply, starts a draft
            RECOGNISING -- noise, an echo or "mm-hm" --------> PAUSED        with no words
            either      -- more speech ----------------------> TALKING       discards the draft
            PAUSED      -- enough silence, or submit --------> (none)        answers, or lets the reply go on

    reply   (none)      -- words at a short silence ---------> DRAFT         never heard, never stored
            DRAFT       -- the turn ends --------------------> THINKING      a greeting starts here
            THINKING    -- first audio ----------------------> SPEAKING
            SPEAKING    -- played to its end ----------------> (none)        stored whole
            either      -- words, lasting speech, a command -> (none)        stored as far as it was heard

Silence is counted in audio, so a client may send faster than real time; once the audio stops coming,
it is counted on the clock.
"""

import itertools
import math
from dataclasses import dataclass
from enum import Enum, auto
from typing import Literal

from legato.config.conversation import ConversationSettings
from legato.conversation.turns import wording
from legato.conversation.turns.signals import (
    FRAME_SECONDS,
    Abilities,
    Action,
    Announce,
    Answer,
    Caption,
    Connected,
    Ending,
    Greet,
    Input,
    Leave,
    Listen,
    Partial,
    Playing,
    ReplyPlayed,
    Say,
    SayRest,
    StartReply,
    State,
    StoreTurn,
    Transcribe,
    Transcript,
    TurnTimes,
    VadFrame,
)

#: Silero's own thresholds: speech starts above the first, and lasts until below the second.
SPEECH, STILL_SPEECH = 0.5, 0.35
ONSET_FRAMES = 2
#: A soft first sound scores over this, and up to so many such frames count towards the turn's length.
_SOFT_START, _SOFT_FRAMES = 0.1, 8
#: The silence at which recognition starts.
SHORT_SILENCE = 2 * FRAME_SECONDS
#: Speech that lasts this long is a barge-in, whatever its words: longer than a slow "mm-hm" (0.9 s), and
#: under 1 s. The reply is dropped at the last message of audio before this time.
LASTING_SPEECH = 0.975
#: A murmur is one unbroken sound, so speech with a gap between words needs to last only this long.
LASTING_WORDS, WORD_GAP = 0.76, 0.12
#: How late a message of audio may be before the wait for it counts as silence.
NETWORK_GRACE = 0.3
#: Silence beyond this many seconds is not sent to the recogniser.
RECORDED_SILENCE = 1.0
#: How soon after a reply speech must start to be its echo.
ECHO_WINDOW = 2.0
#: How long a session that is ending waits for the words of the turn under way.
LAST_WORDS_WAIT = 5.0
_SURE_SPEECH = 0.9
_LONGEST_WAITING_TEXT = 100_000
_EPSILON = 1e-6


class _UserState(Enum):
    TALKING = auto()
    RECOGNISING = auto()
    PAUSED = auto()


class _AgentState(Enum):
    DRAFT = auto()
    THINKING = auto()
    SPEAKING = auto()


@dataclass(slots=True)
class _UserTurn:
    number: int
    spoke_at: float
    #: Whether it began during a reply, and whether that reply was audible by then.
    over_reply: bool = False
    over_sound: bool = False
    #: Whether it began close enough to a reply to be its echo.
    near_reply: bool = False
    phase: _UserState = _UserState.TALKING
    attempt: int = 0
    #: In seconds: the audio recorded, the speech in it, and the silence since the last speech.
    length: float = 0.0
    voiced: float = ONSET_FRAMES * FRAME_SECONDS
    silence: float = 0.0
    had_gap: bool = False
    #: When the silence became long enough, or the turn was submitted.
    ended_at: float | None = None
    words: str = ""
    unfinished: bool = False
    failed: bool = False
    submitted: bool = False
    caption: str = ""
    cut_reply: bool = False


@dataclass(slots=True)
class _Reply:
    number: int
    phase: _AgentState
    playing: bool = False
    #: Whether the user is speaking over it, and whether it is paused for that.
    contested: bool = False
    held: bool = False


def _has_lasted(turn: _UserTurn, frame: VadFrame) -> bool:
    """Whether the speech in `frame` is too far into the turn to be a cough or a murmur."""
    # Two coughs with a gap between them last as long, but are mostly silence.
    if turn.length < LASTING_WORDS or turn.voiced < LASTING_WORDS / 2:
        return False
    if turn.had_gap:
        return True
    # The score falls as a sound dies away, so a high one means that the speech will go on.
    wait = max(frame.batch, 2 * FRAME_SECONDS * (frame.probability > _SURE_SPEECH))
    return frame.probability >= SPEECH and turn.length + wait >= LASTING_SPEECH


class TurnTaker:
    def __init__(self, settings: ConversationSettings, longest_turn: float) -> None:
        self._client = Abilities()
        self._attached = False
        self._settings = settings
        self._longest_turn = longest_turn
        self._numbers = itertools.count(1)
        self._turn: _UserTurn | None = None
        self._reply: _Reply | None = None
        self._announced: State | None = None
        self._actions: list[Action] = []
        self._now = 0.0
        self._speech_frames = self._soft_frames = 0
        self._audio_due = 0.0
        self._sounded_until = -math.inf
        self._active_at = 0.0
        self._warned = False
        self._draining = False
        self._leave_at = math.inf
        #: Set once the session is to end, which it does as soon as the last words are stored.
        self.leaving: Ending | None = None
        #: Set once the session is over; nothing happens after that.
        self.ending: Ending | None = None

    def handle(self, event: Input, now: float) -> list[Action]:
        """What to do about `event`, in order."""
        if self.ending:
            return []
        self._now = now
        if not self.leaving or isinstance(event, Transcript | Leave):
            self._receive(event)
        self._follow_silence()
        if not self.leaving:
            self._follow_idleness()
        if self.leaving:
            self._follow_leaving()
        if self.state != self._announced and (self._answers or self.ending is Ending.IDLE):
            self._announced = self.state
            self._do(Announce(self.state))
        if (reply := self._open_reply) and not reply.playing:
            reply.playing = True
            self._do("play")
        actions, self._actions = self._actions, []
        return actions

    @property
    def state(self) -> State:
        if self.ending:
            return "suspended"
        if reply := self._open_reply:
            return "speaking" if reply.phase is _AgentState.SPEAKING else "thinking"
        return "listening"

    @property
    def recording(self) -> bool:
        """Whether the latest frame, and those kept from before it, belong to the open recognition."""
        turn = self._turn
        return turn is not None and not turn.submitted and turn.silence <= RECORDED_SILENCE

    @property
    def ignores_microphone(self) -> bool:
        """Whether the microphone is being ignored."""
        tail = self._now < self._sounded_until + self._settings.half_duplex_tail
        return self._settings.half_duplex and (self._open_reply is not None or tail)

    @property
    def deadline(self) -> float:
        """When to send a tick, if nothing else happens first."""
        if self.leaving:
            return self._leave_at
        idle = self._active_at + (self._settings.idle_seconds if self._warned else self._warning_after)
        turn = self._turn
        if turn is None or (wanted := self._silence_wanted(turn)) is None:
            return idle
        return min(idle, self._audio_due + wanted - turn.silence)

    @property
    def _answers(self) -> bool:
        """Whether anybody would hear a reply."""
        return self._attached and not self.leaving

    @property
    def _submit_only(self) -> bool:
        return self._settings.submit_only or self._client.submit

    def _receive(self, event: Input) -> None:
        match event:
            case Connected(greet, abilities):
                self._client, self._attached, self._announced = abilities, True, None
                self._touch()
                if greet and not self._turn:
                    self._do(Greet(self._new_reply(_AgentState.THINKING)))
            case VadFrame():
                self._on_frame(event)
            case Partial(number) if self._turn and self._turn.number == number:
                self._on_partial(self._turn, event)
            case Transcript():
                self._on_transcript(event)
            case Playing(number) if self._open_reply and self._open_reply.number == number:
                self._touch()
                self._open_reply.phase = _AgentState.SPEAKING
            case ReplyPlayed(number) if self._open_reply and self._open_reply.number == number:
                self._resume()
                self._close_reply("finish")
            case Say(text) if self._open_reply and not self._client.clear:
                self._wait_with(text)
            case Say(text):
                self._drop_turn_and_reply()
                self._answer(text, TurnTimes(self._now, self._now, self._now))
            case "submit" if self._turn:
                self._turn.spoke_at = self._now
                self._submit(self._turn)
            case "interrupt" if self._open_reply:
                self._close_reply("drop")
            case "detach":
                self._attached = False
                self._drop_reply()
            case "drain":
                self._draining = True
            case Leave(ending):
                self._leave(ending)

    # The user

    def _on_frame(self, frame: VadFrame) -> None:
        self._audio_due = self._now + min(frame.batch, 1.0) + NETWORK_GRACE
        turn = self._turn
        talking = turn is not None and turn.phase is _UserState.TALKING
        voiced = frame.probability >= (STILL_SPEECH if talking else SPEECH) and not self.ignores_microphone
        self._speech_frames = self._speech_frames + 1 if voiced else 0
        self._soft_frames = self._soft_frames + 1 if frame.probability >= _SOFT_START else 0
        if turn is None:
            if self._speech_frames >= ONSET_FRAMES:
                self._begin_turn()
        elif not turn.submitted:
            turn.length += FRAME_SECONDS if self.recording else 0
            if voiced and (talking or self._speech_frames >= ONSET_FRAMES):
                self._go_on(turn, frame)
            elif not voiced:
                turn.silence += FRAME_SECONDS
            if turn.length >= self._longest_turn:
                self._do("refuse_long_turn")
                self._submit(turn)

    def _begin_turn(self) -> None:
        reply = self._open_reply
        sounding = self.state == "speaking"
        self._turn = _UserTurn(
            next(self._numbers),
            spoke_at=self._now,
            length=min(self._soft_frames, _SOFT_FRAMES) * FRAME_SECONDS,
            over_reply=reply is not None,
            over_sound=sounding,
            near_reply=sounding or self._now < self._sounded_until + ECHO_WINDOW,
        )
        if reply and self._client.clear:
            reply.contested = True
            if self._client.hold or not sounding:
                reply.held = True
                self._do("hold")
        self._do(Listen(self._turn.number))

    def _go_on(self, turn: _UserTurn, frame: VadFrame) -> None:
        if turn.phase is _UserState.RECOGNISING:
            self._do("cancel_transcribe")
        self._discard_draft()
        turn.had_gap |= turn.silence >= WORD_GAP
        turn.phase, turn.spoke_at, turn.ended_at, turn.silence = _UserState.TALKING, self._now, None, 0.0
        turn.voiced += FRAME_SECONDS
        if self._contested and _has_lasted(turn, frame):
            self._cut_reply(turn)

    def _on_partial(self, turn: _UserTurn, partial: Partial) -> None:
        # An objection need not wait until it has outlasted a murmur.
        objects = self._contested and turn.phase is _UserState.TALKING and wording.is_objection(partial.text)
        if objects and not wording.is_echo(
            partial.text, partial.said, partial.unsaid, overlapped=turn.over_sound
        ):
            self._cut_reply(turn)
        if turn.phase is not _UserState.PAUSED:
            self._caption(turn, partial.text)

    def _cut_reply(self, turn: _UserTurn) -> None:
        """Drop the reply before the turn's words are known. If there are none, it is carried on."""
        turn.cut_reply = True
        self._close_reply("drop")

    def _submit(self, turn: _UserTurn) -> None:
        turn.submitted, turn.ended_at = True, self._now
        if turn.phase is _UserState.TALKING or (turn.phase is _UserState.PAUSED and turn.failed):
            self._recognise(turn)

    def _wait_with(self, text: str) -> None:
        """Keep typed text, in place of speech, as the turn that follows the reply."""
        earlier = self._turn.words if self._turn and self._turn.submitted else ""
        if len(earlier) > _LONGEST_WAITING_TEXT:
            self._do("refuse_long_turn")
            return
        self._do("stop_listening")
        words = text if earlier in ("", text) else f"{earlier} {text}"
        self._turn = _UserTurn(
            next(self._numbers), self._now, phase=_UserState.PAUSED, words=words, submitted=True
        )

    def _recognise(self, turn: _UserTurn) -> None:
        turn.phase, turn.attempt = _UserState.RECOGNISING, next(self._numbers)
        self._do(Transcribe(turn.attempt))

    def _on_transcript(self, transcript: Transcript) -> None:
        turn = self._turn
        if turn is None or turn.phase is not _UserState.RECOGNISING or turn.attempt != transcript.attempt:
            return
        turn.phase, turn.failed = _UserState.PAUSED, transcript.text is None
        text = (transcript.text or "").strip()
        if not wording.has_words(text) or (not turn.words and self._dismiss(turn, text, transcript)):
            return
        self._touch()
        turn.words, turn.unfinished = text, wording.is_unfinished(text)
        if self._contested:
            self._close_reply("drop")
        self._caption(turn, text)
        may_end = not (self._submit_only or turn.unfinished or self._open_reply)
        if self._settings.speculate and may_end and self._answers:
            self._do(StartReply(self._new_reply(_AgentState.DRAFT), text))

    def _dismiss(self, turn: _UserTurn, text: str, transcript: Transcript) -> bool:
        """Whether these words, the turn's first, are no reason to answer."""
        if turn.near_reply and wording.is_echo(
            text, transcript.said, transcript.unsaid, overlapped=turn.over_sound
        ):
            self._do("learn_echo")
            return True
        if self._submit_only and not self._client.clear:
            return False  # These words can neither stop the reply nor start one unless they are submitted.
        seconds = turn.length - turn.silence
        return turn.over_reply and wording.is_backchannel(text, transcript.said, transcript.unsaid, seconds)

    def _caption(self, turn: _UserTurn, text: str) -> None:
        # While a reply is only held, what the microphone hears may well be that reply.
        if text and (turn.words or not self._open_reply):
            turn.caption = text
            self._do(Caption(text))

    def _silence_wanted(self, turn: _UserTurn) -> float | None:
        """The silence at which the turn next moves on; None if silence will not move it."""
        settings = self._settings
        if turn.phase is _UserState.TALKING:
            return SHORT_SILENCE
        if turn.phase is _UserState.RECOGNISING:
            return settings.end_of_turn if turn.ended_at is None else None
        if self._submit_only and (turn.words or (turn.failed and not self._contested)):
            return None
        if turn.words and self._open_reply:
            return None
        if not turn.words:
            # A user who is given long to think should not wait as long for a reply to go on.
            return min(settings.end_of_turn, 0.4)
        return max(settings.end_of_turn, settings.unfinished_wait if turn.unfinished else 0)

    def _follow_silence(self) -> None:
        while turn := self._turn:
            silence = turn.silence + max(0.0, self._now - self._audio_due)
            wanted = self._silence_wanted(turn)
            enough = wanted is not None and silence >= wanted - _EPSILON
            waits_for_reply = turn.words and self._open_reply
            if turn.phase is _UserState.PAUSED and (enough or turn.submitted) and not waits_for_reply:
                self._end_turn(turn)
            elif not enough:
                return
            elif turn.phase is _UserState.TALKING:
                self._recognise(turn)
            else:
                turn.ended_at = self._now

    def _end_turn(self, turn: _UserTurn) -> None:
        self._turn, self._speech_frames = None, 0
        if turn.words:
            waited_longer = turn.unfinished and not turn.submitted
            ended = self._now if waited_longer or turn.ended_at is None else turn.ended_at
            self._answer(turn.words, TurnTimes(turn.spoke_at, ended, self._now))
        else:
            if turn.caption:
                self._do(Caption(""))
            self._resume()
            if turn.cut_reply and not turn.failed and self._answers:
                self._do(SayRest(self._new_reply(_AgentState.THINKING)))
        self._do("stop_listening")

    # The reply

    @property
    def _open_reply(self) -> _Reply | None:
        """The reply that the client knows of."""
        return self._reply if self._reply and self._reply.phase is not _AgentState.DRAFT else None

    @property
    def _contested(self) -> bool:
        return self._reply is not None and self._reply.contested

    def _new_reply(self, phase: _AgentState) -> int:
        self._reply = _Reply(next(self._numbers), phase)
        return self._reply.number

    def _answer(self, text: str, times: TurnTimes) -> None:
        if not self._answers:
            self._do(StoreTurn(text))
            return
        if self._reply is None:
            self._do(StartReply(self._new_reply(_AgentState.THINKING), text))
        else:
            self._reply.phase = _AgentState.THINKING
        self._touch()
        # Announced anew even if the last reply was dropped while it was still being thought about.
        self._announced = None
        self._do(Answer(text, times))

    def _discard_draft(self) -> None:
        if self._reply and self._reply.phase is _AgentState.DRAFT:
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
        if self._turn and not self._client.clear:
            # The wait for the reply's end is no part of the turn's latency.
            self._turn.spoke_at, self._turn.ended_at = self._now, None
        self._reply = None
        self._touch()
        self._do(how)

    # The session

    @property
    def _warning_after(self) -> float:
        idle = self._settings.idle_seconds
        return idle - min(self._settings.idle_warning, idle / 2)

    def _touch(self) -> None:
        self._active_at, self._warned = self._now, False

    def _follow_idleness(self) -> None:
        if self._turn and self._turn.phase is _UserState.TALKING:
            self._touch()
        idle = self._now - self._active_at + _EPSILON
        if self._draining and self._turn is None and self._reply is None:
            self._leave(Ending.SHUTDOWN)
        elif not self._warned and idle >= self._warning_after:
            self._warned = True
            self._do("warn_idle")
        elif idle >= self._settings.idle_seconds:
            self._leave(Ending.IDLE)

    def _drop_reply(self) -> None:
        self._discard_draft()
        if self._reply:
            self._close_reply("drop")

    def _drop_turn_and_reply(self) -> None:
        self._drop_reply()
        if self._turn:
            self._turn, self._speech_frames = None, 0
            self._do("stop_listening")

    def _leave(self, ending: Ending) -> None:
        self.leaving, self._leave_at = (
            self.leaving or ending,
            min(self._leave_at, self._now + LAST_WORDS_WAIT),
        )
        self._drop_reply()
        if ending in (Ending.DELETED, Ending.TAKEN_OVER):
            self._drop_turn_and_reply()  # There is nowhere to store it.
        elif self._turn and not self._turn.submitted:
            self._submit(self._turn)

    def _follow_leaving(self) -> None:
        self._follow_silence()
        if (turn := self._turn) and self._now >= self._leave_at - _EPSILON:
            turn.words = turn.caption
            self._end_turn(turn)
        if not self._turn:
            self.ending = self.leaving

    def _do(self, action: Action) -> None:
        self._actions.append(action)
