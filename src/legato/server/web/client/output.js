/** Audio output: the audio context, its clock, the browser's autoplay block, and the rendering node. */

import { Renderer } from "./renderer.js";

/** @import { Command, Report } from "./renderer.js" */

const GESTURES = ["pointerup", "touchend", "keydown"];
/** A context that has not started after this many milliseconds is taken to be blocked. */
const BLOCKED_AFTER = 400;
const SCRIPT_BLOCK = 1024;

export class Output {
  /** @type {(report: Report) => void} */
  onReport = () => {};
  /** @type {(blocked: boolean) => void} */
  onBlocked = () => {};
  blocked = false;

  /** @type {Command[]} */
  #early = [];
  /** @type {(command: Command) => void} */
  #deliver = (command) => this.#early.push(command);
  #closed = new AbortController();
  #wanted = false;

  /** @param {number} sampleRate */
  constructor(sampleRate) {
    // At the stream's own rate, samples pass through untouched and the browser does the one resampling.
    this.context = new AudioContext({ sampleRate, latencyHint: "interactive" });
    this.node = new GainNode(this.context, { channelCount: 1, channelCountMode: "explicit" });
    this.node.connect(this.context.destination);
    this.context.addEventListener("statechange", () =>
      this.running ? this.#setBlocked(false) : this.#watch(),
    );
    for (const gesture of GESTURES) {
      addEventListener(gesture, () => this.#resume(), { capture: true, signal: this.#closed.signal });
    }
    void this.#start();
  }

  get closed() {
    return this.#closed.signal.aborted;
  }

  get running() {
    return this.context.state === "running";
  }

  /** The audio time that is being heard now. `currentTime` runs ahead of it, in steps of `baseLatency`. */
  get heardTime() {
    const { currentTime, outputLatency, baseLatency } = this.context;
    return currentTime - (outputLatency || 0) - (baseLatency || 0) / 2;
  }

  /** Called inside a tap, this lets sound be played at any later time. */
  unlock() {
    // Without this, an iPhone's silent switch mutes Web Audio.
    if (navigator.audioSession?.type === "auto") navigator.audioSession.type = "playback";
    this.#resume();
  }

  /**
   * Says whether there is something to play.
   * @param {boolean} wanted
   */
  want(wanted) {
    this.#wanted = wanted;
    if (!wanted) return this.#setBlocked(false);
    this.unlock();
    this.#watch();
  }

  /** Settles at once unless the page has yet to be touched, and then when sound can be played. */
  async allowed() {
    if (navigator.userActivation?.hasBeenActive !== false) return;
    while (this.context.state === "suspended") {
      await new Promise((resolve) => this.context.addEventListener("statechange", resolve, { once: true }));
    }
  }

  /** @param {Command} command */
  send(command) {
    this.#deliver(command);
  }

  close() {
    if (this.closed) return;
    this.#closed.abort();
    this.want(false);
    // Time for the last fade to be played.
    setTimeout(() => this.context.close(), 100);
  }

  #resume() {
    if (!this.running && !this.closed) this.context.resume().catch(() => {});
  }

  #watch() {
    setTimeout(() => this.#setBlocked(this.#wanted && !this.running), BLOCKED_AFTER);
  }

  /** @param {boolean} blocked */
  #setBlocked(blocked) {
    if (blocked === this.blocked) return;
    this.blocked = blocked;
    this.onBlocked(blocked);
  }

  async #start() {
    try {
      this.#deliver = await this.#startWorklet();
    } catch {
      // There is no AudioWorklet over plain HTTP, and a page's own policy may refuse its module.
      if (this.closed) return;
      this.#deliver = this.#startScriptProcessor();
    }
    for (const command of this.#early.splice(0)) this.#deliver(command);
  }

  /** @returns {Promise<(command: Command) => void>} */
  async #startWorklet() {
    await this.context.audioWorklet.addModule(new URL("player-worklet.js", import.meta.url));
    const worklet = new AudioWorkletNode(this.context, "legato-player", {
      numberOfInputs: 0,
      outputChannelCount: [1],
    });
    worklet.port.onmessage = ({ data }) => this.onReport(data);
    worklet.connect(this.node);
    return (command) =>
      worklet.port.postMessage(command, command.type === "write" ? [command.samples.buffer] : []);
  }

  /** @returns {(command: Command) => void} */
  #startScriptProcessor() {
    const { context } = this;
    const renderer = new Renderer(context.sampleRate, (report) =>
      queueMicrotask(() => this.onReport(report)),
    );
    const processor = context.createScriptProcessor(SCRIPT_BLOCK, 0, 1);
    const gate = new GainNode(context);
    let shut = false;
    processor.onaudioprocess = ({ outputBuffer, playbackTime }) => {
      const block = outputBuffer.getChannelData(0);
      if (shut) {
        // Unmute during this silent block, once the last of the old sound has played.
        block.fill(0);
        gate.gain.setValueAtTime(1, Math.max(playbackTime, context.currentTime) + outputBuffer.duration / 2);
        shut = false;
      } else renderer.render(block, playbackTime);
    };
    processor.connect(gate).connect(this.node);
    return (command) => {
      renderer.obey(command);
      if (command.type !== "clear") return;
      // Two blocks are already queued, which is too long for a cancel, so mute them with the gain node.
      gate.gain.cancelScheduledValues(0).setTargetAtTime(0, context.currentTime, 0.002);
      shut = true;
      // The gain node has faded out, so discard the buffer's own fade before a new stream starts.
      renderer.render(new Float32Array(SCRIPT_BLOCK), context.currentTime);
    };
  }
}
