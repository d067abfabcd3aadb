// Sends one message, and says what became of it.
import { call, Refusal } from "./api.js";
import { ask } from "./dialog.js";
import { messageEditor, momentEditor } from "./editor.js";
import { time } from "./format.js";
import { field, textarea, toast } from "./widgets.js";

/** Why a message that the node accepted will reach no receiver, or "". @param {import("./types.js").Sent} sent */
function whyLost({ duplicates, unmatched, deadLettered }) {
  if (duplicates) return "The message was dropped: duplicate detection has seen its message id. Give it another id to send it.";
  if (deadLettered) return "No subscription matches the message, so the topic put it in its dead-letter queue.";
  return unmatched ? "The message was dropped: no subscription matches it." : "";
}

/** @param {string} path */
export function sendMessage(path) {
  const body = textarea(6, "", '{"order": 1042}');
  const due = momentEditor("Schedule for", "Leave it empty to send now.");
  const editor = messageEditor({}, due.element);

  async function send() {
    const scheduledEnqueueTime = due.value();
    // The node would deliver it at once, which is not what a mistyped day meant.
    if (scheduledEnqueueTime && Date.parse(scheduledEnqueueTime) <= Date.now()) throw new Error(`${time(scheduledEnqueueTime)} has passed. Choose a later time, or none.`);
    const answer = await call("POST", "messages", { path }, `{"messages":[${editor.json({ body: body.value, scheduledEnqueueTime })}]}`).catch((error) => {
      throw error instanceof Refusal && error.passing ? new Error(`${error.message} The message may have been stored: look for it before you send it again.`) : error;
    });
    // The dialog stays open, with the message in it to correct.
    const lost = whyLost(/** @type {import("./types.js").Sent} */ (answer));
    if (lost) throw new Error(lost);
    toast(scheduledEnqueueTime ? `Scheduled in ${path} for ${time(scheduledEnqueueTime)}.` : `Sent to ${path}.`);
  }

  ask(`Send to ${path}`, [field("Body", body), editor.fields], "Send", send);
}
