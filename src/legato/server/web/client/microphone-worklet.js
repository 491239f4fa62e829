import { Capture } from "./capture.js";

class MicrophoneProcessor extends AudioWorkletProcessor {
  #capture = new Capture(sampleRate, (frame) => this.port.postMessage(frame, [frame.buffer]));

  /** @param {Float32Array[][]} inputs */
  process([[samples]]) {
    if (samples) this.#capture.feed(samples);
    return true;
  }
}

registerProcessor("legato-microphone", MicrophoneProcessor);
