// The globals of an AudioWorklet, which TypeScript's DOM library leaves out.
declare const sampleRate: number;
declare const currentTime: number;
declare class AudioWorkletProcessor {
  readonly port: MessagePort;
}
declare function registerProcessor(name: string, processor: new () => AudioWorkletProcessor): void;

// Safari alone has this.
interface Navigator {
  audioSession?: { type: string };
}
