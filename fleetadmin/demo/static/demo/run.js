// Draws the frames of one task and its children. Whatever a user or a model wrote goes in as text.

const ENDINGS = { result: "done", failed: "failed", cancelled: "cancelled", expired: "expired" };

function add(parent, tag, className, text = "") {
  const element = document.createElement(tag);
  element.className = className;
  element.textContent = text;
  parent.append(element);
  return element;
}

function mark(chip, state) {
  chip.textContent = chip.dataset.state = state;
}

export class Run {
  #id;
  #steps;
  #root;
  #state = "queued";
  #tasks = new Map(); // By task id: { text, chip }
  #calls = new Map(); // The chips of tool calls in flight, by task and call id.
  #attempt; // The line for the root task's latest attempt.

  constructor(id, { steps, answer, status }) {
    this.#id = id;
    this.#steps = steps;
    this.#root = { text: answer, chip: status };
    this.#tasks.set(id, this.#root);
    steps.replaceChildren();
    answer.replaceChildren();
    mark(status, this.#state);
  }

  /** Shows the state of the connection in place of the task's, or the task's again. */
  interrupt(state) {
    mark(this.#root.chip, state ?? this.#state);
  }

  show(frame) {
    const task = this.#tasks.get(frame.task) ?? this.#addChild(frame);
    if (frame.type === "token") task.text.append(frame.data);
    else if (frame.type === "restarted") task.text.replaceChildren();
    else if (frame.type === "started") this.#started(task, frame);
    else if (frame.type === "tool") this.#tool(frame);
    else if (frame.type === "progress" && task === this.#root) this.#process(frame.data);
    else if (frame.type in ENDINGS) this.#ended(task, frame);
  }

  #addStep(kind, frame) {
    const step = add(this.#steps, "li", kind);
    const line = add(step, "div", "line");
    add(line, "strong", "", frame.agent?.split("/").pop() ?? "agent");
    return { step, line };
  }

  #addChild(frame) {
    const { step, line } = this.#addStep("child card", frame);
    const task = { chip: add(line, "span", "chip"), text: add(step, "p", "text") };
    task.text.dir = "auto";
    this.#tasks.set(frame.task, task);
    return task;
  }

  #started(task, frame) {
    this.#enter(task, frame, "running");
    if (task !== this.#root) return;
    const again = frame.attempt > 1;
    this.#attempt = this.#addStep(again ? "attempt again" : "attempt", frame).line;
    add(this.#attempt, "span", "", again ? `took the task again, for attempt ${frame.attempt}` : "took the task");
  }

  #process({ pid }) {
    add(this.#attempt, "span", "quiet process", `process ${pid}`);
  }

  #tool(frame) {
    const { id, name, status, replayed } = frame.data;
    const key = `${frame.task} ${id}`;
    if (status === "started") {
      const { step, line } = this.#addStep("call", frame);
      add(line, "span", "", "calls");
      add(line, "code", "name", name);
      this.#calls.set(key, add(line, "span", "chip"));
      add(step, "code", "arguments quiet", frame.data.arguments).title = frame.data.arguments;
      mark(this.#calls.get(key), "running");
    } else if (this.#calls.has(key)) {
      const chip = this.#calls.get(key);
      mark(chip, status);
      if (replayed) chip.before(add(chip.parentNode, "span", "replayed", "from the journal, not run again"));
      this.#calls.delete(key);
    }
  }

  #ended(task, frame) {
    this.#enter(task, frame, ENDINGS[frame.type]);
    if (frame.type === "failed") {
      task.text.textContent = `It failed: ${frame.data.reason}`;
    } else if (frame.type === "result" && !task.text.textContent) {
      task.text.textContent = typeof frame.data === "string" ? frame.data : JSON.stringify(frame.data);
    }
  }

  #enter(task, frame, state) {
    mark(task.chip, state);
    if (frame.task === this.#id) this.#state = state;
    // A call that an earlier attempt left open will never report its end.
    for (const [key, chip] of this.#calls) {
      if (key.startsWith(frame.task)) {
        mark(chip, "interrupted");
        this.#calls.delete(key);
      }
    }
  }
}
