// Buttons that record an answer and its outcome.

import { caseBase, sendChange } from "./api.js";
import { renderButton, showDialog, showToast } from "./dom.js";
import { createFields } from "./forms.js";
import { renderRecord } from "./values.js";

/** Each button first records the answer, so that the outcome counts in the track record of its supporting cases. */
export function renderFeedbackButtons(request, answer, rerunQuery) {
  let recordedAnswer;

  async function recordAnswer() {
    recordedAnswer ??= await sendChange("POST", "record", request);
    if (JSON.stringify(recordedAnswer.solution) === JSON.stringify(answer.solution)) return recordedAnswer.id;
    await rerunQuery();
    throw new Error("The cases changed meanwhile, and so did the answer. The new one awaits review.");
  }

  async function saveForReview() {
    await recordAnswer();
    showToast("Saved for review.");
  }

  async function learnSolution(solution) {
    showLearnResult(await sendChange("POST", "learn", { problem: request.query, solution }));
    await rerunQuery();
  }

  if (!answer.solution) return renderButton("Give the solution", () => promptForSolution(null, null, learnSolution), "primary");
  return [renderOutcomeButtons(recordAnswer, answer.solution, rerunQuery), renderButton("Review later", saveForReview, "quiet")];
}

/** Render the Confirm, Correct and Reject buttons of a recorded answer. `getAnswerId` may be asynchronous. */
export function renderOutcomeButtons(getAnswerId, solution, onOutcome, problem) {
  async function confirmAnswer(trueSolution) {
    showLearnResult(await sendChange("POST", "confirm", { id: await getAnswerId(), solution: trueSolution }));
    await onOutcome();
  }

  async function rejectAnswer() {
    await sendChange("POST", "reject", { id: await getAnswerId() });
    showToast("Rejected. It will not be proposed again for this problem.");
    await onOutcome();
  }

  return [
    solution && renderButton("Confirm", () => confirmAnswer(null), "primary"),
    renderButton("Correct", () => promptForSolution(problem, solution, confirmAnswer)),
    renderButton("Reject", rejectAnswer),
  ];
}

export function showLearnResult(result) {
  showToast(result.retained ? `Learned as case ${result.case.id}.` : `Not retained as a case: ${result.reason}.`);
}

function promptForSolution(problem, solution, onSubmit) {
  const fields = createFields(caseBase.solution, solution);
  const content = [problem && renderRecord(caseBase.problem, problem), fields.element];
  showDialog("The true solution", content, "Save", () => onSubmit(fields.getValues()));
}
