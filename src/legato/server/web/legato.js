/**
 * Legato's browser client. The other modules beside this one are private.
 *
 *     import { Speaker } from "http://127.0.0.1:8300/legato.js";
 *     const speaker = new Speaker();
 *     speaker.on("word", ({ text }) => console.log(text));
 *     for await (const token of reply) speaker.push(token);
 *     await speaker.end();
 */

export { Conversation } from "./conversation.js";
export { Speaker } from "./speaker.js";
