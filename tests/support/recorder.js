// Runs before a page's own scripts. Records what reaches the loudspeaker, and what crosses the sockets.
(() => {
  const TAP = `registerProcessor("tap", class extends AudioWorkletProcessor {
    process([[samples]]) {
      this.port.postMessage([currentFrame, samples ?? new Float32Array(128)]);
      return true;
    }
  });`;
  // Taken now, so that a test can take them away from the page afterwards.
  const { AudioWorkletNode } = globalThis;
  const workletOf = Object.getOwnPropertyDescriptor(BaseAudioContext.prototype, "audioWorklet")?.get;
  const { connect } = AudioNode.prototype;
  const { createScriptProcessor } = BaseAudioContext.prototype;

  const base64 = (parts) =>
    new Promise((resolve) => {
      const reader = new FileReader();
      reader.onload = () => resolve(reader.result.split("base64,")[1] ?? "");
      reader.readAsDataURL(new Blob(parts));
    });

  const recorder = (globalThis.recorder = {
    ready: false,
    context: null,
    /** The audio clock's frame at the first recorded sample. */
    firstFrame: 0,
    /** `performance.now()` when the first sound was rendered, and when the first audio came in. */
    firstSoundAt: null,
    firstBytesAt: null,
    blocks: [],
    scriptBlocks: [],
    sockets: [],
    sent: [],
    received: [],
    microphone: [],
    audio: {},
    rendered: () => base64(recorder.blocks),
    scripted: () => base64(recorder.scriptBlocks),
    spoken: () => base64(recorder.microphone),
    bytesOf: (id) => base64(recorder.audio[id]),
  });

  async function tap(node) {
    const { context } = node;
    Object.assign(recorder, { context, firstFrame: 0, blocks: [] });
    await workletOf
      .call(context)
      .addModule(URL.createObjectURL(new Blob([TAP], { type: "text/javascript" })));
    const worklet = new AudioWorkletNode(context, "tap");
    worklet.port.onmessage = ({ data: [frame, samples] }) => {
      if (recorder.context !== context) return;
      // A worklet's `currentFrame` can be stale, most of all in its first blocks, but is never ahead.
      recorder.firstFrame = Math.max(recorder.firstFrame, frame - 128 * recorder.blocks.length);
      if (samples.some(Boolean)) recorder.firstSoundAt ??= performance.now();
      recorder.blocks.push(samples);
    };
    connect.call(node, worklet);
    connect.call(worklet, context.destination);
    recorder.ready = true;
  }

  AudioNode.prototype.connect = function (target, ...rest) {
    if (workletOf && target instanceof AudioDestinationNode && this instanceof GainNode) tap(this);
    return connect.call(this, target, ...rest);
  };

  BaseAudioContext.prototype.createScriptProcessor = function (...options) {
    const node = createScriptProcessor.apply(this, options);
    const keep = ({ outputBuffer }) => recorder.scriptBlocks.push(outputBuffer.getChannelData(0).slice());
    queueMicrotask(() => node.addEventListener("audioprocess", keep));
    return node;
  };

  globalThis.WebSocket = class extends WebSocket {
    constructor(...options) {
      super(...options);
      recorder.sockets.push(this);
      let audio = [];
      this.addEventListener("message", ({ data }) => {
        if (typeof data !== "string") {
          recorder.firstBytesAt ??= performance.now();
          return audio.push(data.slice(0));
        }
        const message = JSON.parse(data);
        if (message.type === "started") audio = recorder.audio[message.id] = [];
        recorder.received.push(message);
      });
    }

    send(data) {
      if (typeof data === "string") recorder.sent.push(JSON.parse(data));
      else recorder.microphone.push(data.slice(0));
      super.send(data);
    }
  };
})();
