import { Renderer } from "./renderer.js";

class PlayerProcessor extends AudioWorkletProcessor {
  #renderer = new Renderer(sampleRate, (report) => this.port.postMessage(report));

  constructor() {
    super();
    this.port.onmessage = ({ data }) => this.#renderer.obey(data);
  }

  /**
   * @param {Float32Array[][]} _inputs
   * @param {Float32Array[][]} outputs
   */
  process(_inputs, outputs) {
    this.#renderer.render(outputs[0][0], currentTime);
    return true;
  }
}

registerProcessor("legato-player", PlayerProcessor);
