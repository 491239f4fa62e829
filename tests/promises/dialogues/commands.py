"""The JSON that commands write for other programs to read."""

import json
from pathlib import Path

from tests.promises.command_line import run
from tests.promises.dialogues.transcript import shape


def json_output(transcript, folder):
    timeline = Path(folder, "timeline.json")
    run("say", "Hello.", "-o", Path(folder, "out.wav"), "--timeline", timeline)
    transcript.scene("commands")
    transcript.note("say --timeline", *shape(json.loads(timeline.read_bytes())))
    transcript.note("split --json", *shape(json.loads(run("split", "--json", "Hello."))))
    transcript.note("voices --json", *shape(json.loads(run("voices", "--json"))))
