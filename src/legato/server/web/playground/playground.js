/** The playground's entry: two views, chosen by the address, over one stage. */

import { find, showProblem } from "./playground-dom.js";
import { SpeakView } from "./playground-speak.js";
import { Stage } from "./playground-stage.js";
import { TalkView } from "./playground-talk.js";

const stage = new Stage();
const views = { speak: new SpeakView(stage), talk: new TalkView(stage) };
const current = () => views[location.hash === "#talk" ? "talk" : "speak"];

function showView() {
  for (const [name, view] of Object.entries(views)) {
    const shown = view === current();
    if (!shown) view.leave();
    find(`#${name}-view`).hidden = !shown;
    find(`#${name}-link`).ariaCurrent = shown ? "page" : null;
  }
  showProblem("");
  stage.clearText();
  current()
    .enter()
    .catch((error) => showProblem(error.message));
}

addEventListener("hashchange", showView);
addEventListener("keydown", ({ key, isComposing }) => key === "Escape" && !isComposing && current().stop());
showView();
