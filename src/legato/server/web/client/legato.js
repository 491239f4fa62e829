/**
 * Legato's browser client. The other modules beside this one are private.
 *
 *     import { Speaker } from "http://127.0.0.1:8300/legato.js";
 *     const speaker = new Speaker();
 *     speaker.on("word", ({ text }) => console.log(text));
 *     await speaker.say(reply); // a string, or an async iterable of tokens
 */

export { Conversation } from "./conversation.js";
export { Speaker } from "./speaker.js";
