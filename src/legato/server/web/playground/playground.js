/** The playground's entry: two views, chosen by the address, over one stage. */

import { access, currentToken } from "./playground-access.js";
import { find } from "./playground-dom.js";
import { translatePage } from "./playground-language.js";
import { showError, showProblem } from "./playground-problems.js";
import { SpeakView } from "./playground-speak.js";
import { Stage } from "./playground-stage.js";
import { TalkView } from "./playground-talk.js";

translatePage();
const stage = new Stage();
const views = { speak: new SpeakView(stage), talk: new TalkView(stage) };
const current = () => views[location.hash === "#talk" ? "talk" : "speak"];

function enter() {
  showProblem("");
  current().enter().catch(showError);
}

function showView() {
  for (const [name, view] of Object.entries(views)) {
    const shown = view === current();
    if (!shown) view.leave();
    find(`#${name}-view`).hidden = !shown;
    find(`#${name}-link`).ariaCurrent = shown ? "page" : null;
  }
  stage.clearText();
  stage.setState("Ready");
  enter();
}

find("#enter-key").onclick = () => currentToken().catch(showError);
access.addEventListener("key", enter);
addEventListener("hashchange", showView);
addEventListener("keydown", ({ key, isComposing }) => {
  if (key === "Escape" && !isComposing && !document.querySelector("dialog[open]")) current().stop();
});
showView();
