// Keeps each <div data-live="name" data-params="{...}"> up to date over one WebSocket.
// The page is patched node by node, so focus, ticks, open <details> and scroll positions survive.
"use strict";

document.addEventListener("DOMContentLoaded", () => {
  const badge = document.getElementById("fleet-live");
  const regions = [...document.querySelectorAll("[data-live]")];
  if (!badge || !regions.length) return;

  const BAD_REQUEST = 4400, FORBIDDEN = 4403, SILENCE = 15000;
  const pending = new Map();
  let socket = null, timer = null, failures = 0, pressed = false, refused = false;

  function show(state, text) {
    badge.hidden = false;
    badge.dataset.state = state;
    if (badge.textContent !== text) badge.textContent = text;
  }

  // A node is only ever patched into one with the same key, so a tick or a focused button never comes to
  // stand for another task or agent.
  function keyOf(node) {
    if (node.nodeType !== Node.ELEMENT_NODE) return node.nodeName;
    let key = node.getAttribute("id") || node.getAttribute("data-key");
    if (!key && node.matches("[type=checkbox], [type=radio]")) key = `${node.name}=${node.value}`;
    if (!key && node.matches("tr")) key = node.querySelector("[type=checkbox]")?.value;
    return `${node.nodeName} ${key || ""}`;
  }

  function patchAttributes(node, fresh) {
    const usersOwn = (name) => name === "open" || name === "checked" || name === "selected";
    for (const { name } of [...node.attributes]) {
      if (!usersOwn(name) && !fresh.hasAttribute(name)) node.removeAttribute(name);
    }
    for (const { name, value } of fresh.attributes) {
      if (!usersOwn(name) && node.getAttribute(name) !== value) node.setAttribute(name, value);
    }
  }

  function patch(node, fresh) {
    if (node.isEqualNode(fresh)) return;
    if (node.nodeType !== Node.ELEMENT_NODE) {
      node.nodeValue = fresh.nodeValue;
      return;
    }
    patchAttributes(node, fresh);
    patchChildren(node, fresh);
  }

  function patchChildren(parent, fresh) {
    const unused = new Map();
    for (const node of parent.childNodes) {
      const key = keyOf(node);
      if (!unused.has(key)) unused.set(key, []);
      unused.get(key).push(node);
    }
    const wanted = [...fresh.childNodes].map((each) => {
      const node = unused.get(keyOf(each))?.shift();
      if (node) patch(node, each);
      return node || each;
    });
    for (const node of [...unused.values()].flat()) node.remove();
    // Moving an element resets its scroll position, so whitespace gives way to elements.
    let next = parent.firstChild;
    for (const node of wanted) {
      while (next && next !== node && node.parentNode === parent && node.nodeType === Node.ELEMENT_NODE
        && next.nodeType !== Node.ELEMENT_NODE) next = next.nextSibling;
      if (node === next) next = next.nextSibling;
      else parent.insertBefore(node, next);
    }
  }

  function fillTokens(root) {
    for (const form of root.querySelectorAll("form[method=post i]")) {
      let field = form.querySelector("[name=csrfmiddlewaretoken]");
      if (!field) {
        field = Object.assign(document.createElement("input"), { type: "hidden", name: "csrfmiddlewaretoken" });
        form.append(field);
      }
      field.value = badge.dataset.csrf;
    }
  }

  function holdsSelection(region) {
    const selection = getSelection();
    return !selection.isCollapsed && selection.getRangeAt(0).intersectsNode(region);
  }

  function flush() {
    if (pressed) return;  // A row must not move between the press and the release of a click.
    for (const [region, html] of pending) {
      if (holdsSelection(region)) continue;
      const template = document.createElement("template"), focused = document.activeElement;
      template.innerHTML = html;
      fillTokens(template.content);
      patchChildren(region, template.content);
      if (focused !== document.activeElement && focused.isConnected) focused.focus({ preventScroll: true });
      pending.delete(region);
      region.dispatchEvent(new CustomEvent("fleet:updated", { bubbles: true }));
    }
    if (pending.size) show("held", "Held while text is selected");
    else show("live", "Live");
  }

  function disconnect() {
    clearTimeout(timer);
    if (!socket) return;
    socket.onopen = socket.onmessage = socket.onclose = null;
    socket.close();
    socket = null;
  }

  function lost(code) {
    disconnect();
    refused = code === FORBIDDEN || code === BAD_REQUEST;
    failures += 1;
    show("off", refused || failures > 3 ? "Not live: reload to update" : "Reconnecting…");
    if (!refused) timer = setTimeout(connect, Math.min(250 * 2 ** failures, 15000) * (1 + Math.random() / 2));
  }

  function connect() {
    disconnect();
    if (refused) return;
    if (document.hidden) return show("held", "Paused");
    const watch = regions.map((each) => ({ name: each.dataset.live, params: JSON.parse(each.dataset.params || "{}") }));
    socket = new WebSocket(`${location.protocol === "https:" ? "wss" : "ws"}://${location.host}${badge.dataset.path}`);
    timer = setTimeout(lost, SILENCE);
    socket.onopen = () => socket.send(JSON.stringify({ ticket: badge.dataset.ticket, watch }));
    socket.onclose = (event) => lost(event.code);
    socket.onmessage = (event) => {
      failures = 0;
      clearTimeout(timer);
      timer = setTimeout(lost, SILENCE);
      for (const [at, html] of Object.entries(JSON.parse(event.data))) pending.set(regions[at], html);
      flush();
    };
  }

  document.addEventListener("pointerdown", (event) => { pressed = event.button === 0; });
  for (const name of ["pointerup", "pointercancel", "pointermove"]) {
    document.addEventListener(name, (event) => { pressed &&= event.buttons > 0; });
  }
  document.addEventListener("visibilitychange", connect);
  regions.forEach(fillTokens);
  show("held", "Connecting…");
  connect();
});
