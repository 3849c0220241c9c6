// Follows a task and its children over the WebSocket, and carries on from the cursor if that drops.

const REFUSALS = {
  4400: "The server did not accept this page's place in the task. Reload it.",
  4403: "You are logged out, or may no longer watch this task.",
  4404: "This task no longer exists.",
};
// A refused handshake looks the same as a server that is down, so retrying has to end.
const MOST_TRIES = 10;

/** Returns a function that stops watching. */
export function watch(id, { onFrame, onConnection, onGiveUp }) {
  const scheme = location.protocol === "https:" ? "wss" : "ws";
  let after = "";
  let tries = 0;
  let socket, timer;

  function connect() {
    socket = new WebSocket(`${scheme}://${location.host}/agentspaces/ws/tasks/${id}/?children=1&after=${after}`);
    socket.onopen = () => onConnection(true);
    socket.onmessage = ({ data }) => {
      const frame = JSON.parse(data);
      after = frame.cursor;
      tries = 0;
      onFrame(frame);
    };
    socket.onclose = ({ code }) => {
      if (code === 1000) return;
      if (code in REFUSALS) return onGiveUp(REFUSALS[code]);
      if (++tries > MOST_TRIES) return onGiveUp("The server is down, or this task is not yours. Reload to try again.");
      onConnection(false);
      timer = setTimeout(connect, Math.min(250 * 2 ** tries, 5000));
    };
  }

  connect();
  return () => {
    clearTimeout(timer);
    socket.onopen = socket.onmessage = socket.onclose = null;
    socket.close();
  };
}
