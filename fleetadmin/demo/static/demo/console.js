// Submits the form, and follows the task that the address names, so that a reload loses nothing.

import { Run } from "./run.js";
import { watch } from "./watch.js";

const [form, problem, section, steps, answer, status] = ["ask", "problem", "run", "steps", "answer", "status"].map(
  (id) => document.getElementById(id),
);
let stop = () => {};

function follow() {
  stop();
  problem.textContent = "";
  const id = location.hash.slice(1);
  section.hidden = !/^[0-9a-f]{32}$/.test(id);
  if (section.hidden) return;
  const run = new Run(id, { steps, answer, status });
  stop = watch(id, {
    onFrame: (frame) => run.show(frame),
    onConnection: (open) => run.interrupt(open ? null : "reconnecting"),
    onGiveUp: (reason) => {
      run.interrupt("disconnected");
      problem.textContent = reason;
    },
  });
}

async function submit() {
  const response = await fetch(form.action, { method: "POST", body: new URLSearchParams(new FormData(form)) });
  const body = await response.json().catch(() => ({}));
  if (!response.ok) throw new Error(body.detail ?? body.text?.[0] ?? `The server answered ${response.status}.`);
  return body.id;
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const button = form.querySelector("button");
  button.disabled = true;
  try {
    location.hash = await submit();
  } catch (error) {
    problem.textContent = `The request was not sent. ${error.message}`;
  } finally {
    button.disabled = false;
  }
});
addEventListener("hashchange", follow);
follow();
