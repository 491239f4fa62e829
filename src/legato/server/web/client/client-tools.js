/** The tools that a page runs for the chat model. */

/**
 * @typedef {object} Tool
 * @property {string} name
 * @property {string} [description]
 * @property {object} [parameters] a JSON Schema
 * @property {(args: any, call: {callId: string}) => unknown} run may be async
 */

/** String indices of a result. The server keeps less by default, and closes a socket for a huge message. */
const LONGEST_OUTPUT = 100_000;

export class ClientTools {
  #tools;
  /** The server names a call again after a lost link, since it cannot know that the call got here. */
  #begun = new Set();

  /** @param {Tool[]} tools */
  constructor(tools = []) {
    if (!Array.isArray(tools) || !tools.every((tool) => typeof tool?.run === "function" && tool.name))
      throw new TypeError(
        "tools must be a list of { name, description, parameters, run }, where run is a function.",
      );
    this.#tools = tools;
  }

  /** What the server is told of them. */
  get schemas() {
    if (this.#tools.length === 0) return undefined;
    return this.#tools.map(({ name, description, parameters }) => ({ name, description, parameters }));
  }

  /**
   * Runs a call, unless it has been begun before. A failure becomes its result, for the model to read.
   * @param {Record<string, any>} call
   * @param {(result: import("./server.js").Message) => void} answer
   */
  async run({ call_id, name, arguments: args }, answer) {
    if (this.#begun.has(call_id)) return;
    this.#begun.add(call_id);
    let output;
    try {
      const tool = this.#tools.find((each) => each.name === name);
      if (!tool) throw new Error("The page has no such tool.");
      const value = await tool.run(args, { callId: call_id });
      output = typeof value === "string" ? value : JSON.stringify(value);
    } catch (error) {
      output = `Error: ${error instanceof Error ? error.message : error}`;
    }
    answer({ type: "tool_result", call_id, output: output?.slice(0, LONGEST_OUTPUT) ?? null });
  }
}
