/** The microphone, with the browser's echo cancellation, as frames of 16 kHz PCM. */

import { failure } from "./events.js";

/** @type {Record<string, string>} */
const ADVICE = {
  NotAllowedError:
    "The microphone is not allowed. Allow it in the browser's settings for this site, or type.",
  NotFoundError: "No microphone was found. Connect one, or type.",
  NotReadableError: "The microphone is in use by another program. Close that program, or type.",
};

/**
 * @param {(frame: Int16Array<ArrayBuffer>) => void} onFrame
 * @param {(error: Error & {code: string}) => void} onUnplugged
 * @param {AbortSignal} signal closes the microphone, also while the browser is still asking for it
 */
export async function openMicrophone(onFrame, onUnplugged, signal) {
  if (!navigator.mediaDevices) {
    throw failure(
      "microphone_unavailable",
      "The microphone needs a page on HTTPS or localhost. You can still type.",
    );
  }
  if (navigator.audioSession) navigator.audioSession.type = "play-and-record";
  // A context of its own, at the device's rate: Firefox cannot connect a microphone to any other.
  const context = new AudioContext();
  /** @type {MediaStream | undefined} */
  let stream;
  const stopTracks = () => stream?.getTracks().forEach((track) => track.stop());
  const close = () => {
    signal.removeEventListener("abort", close);
    stopTracks();
    if (navigator.audioSession) navigator.audioSession.type = "playback";
    void context.close();
  };
  signal.addEventListener("abort", close);
  try {
    await context.audioWorklet.addModule(new URL("microphone-worklet.js", import.meta.url));
    signal.throwIfAborted();
    stream = await navigator.mediaDevices.getUserMedia({
      audio: { channelCount: 1, echoCancellation: true, noiseSuppression: true, autoGainControl: true },
    });
    signal.throwIfAborted();
    const worklet = new AudioWorkletNode(context, "legato-microphone", {
      channelCount: 1,
      channelCountMode: "explicit",
    });
    worklet.port.onmessage = ({ data }) => signal.aborted || onFrame(data);
    // The worklet puts out silence. Some browsers run only the nodes that lead to the destination.
    context.createMediaStreamSource(stream).connect(worklet).connect(context.destination);
    stream.getTracks()[0].onended = () =>
      onUnplugged(failure("microphone_unavailable", ADVICE.NotFoundError));
    context.resume().catch(() => {});
  } catch (error) {
    if (signal.aborted) return stopTracks();
    close();
    const { name, message } = /** @type {Error} */ (error);
    throw failure("microphone_unavailable", ADVICE[name] ?? `The microphone did not start: ${message}`);
  }
}
