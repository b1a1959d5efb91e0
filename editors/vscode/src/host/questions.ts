// The approvals and questions that wait for the user.

import type * as acp from "@agentclientprotocol/sdk";
import * as vscode from "vscode";
import { MAIN, type Question } from "../shared/state.ts";
import { detailsOf } from "./program.ts";
import { nameOf, save, touchedBy } from "./unsaved.ts";

const CANCELLED: acp.RequestPermissionResponse = { outcome: { outcome: "cancelled" } };

interface Open {
  question: Question;
  request: acp.RequestPermissionRequest;
  reply: (response: acp.RequestPermissionResponse) => void;
}

export class Questions {
  private readonly asked = new vscode.EventEmitter<Question>();
  readonly onAsked = this.asked.event;
  private readonly open = new Map<number, Open>();
  private serial = 0;

  constructor(private readonly changed: (all: Question[]) => void) {}

  ask(request: acp.RequestPermissionRequest, withdrawn: AbortSignal) {
    const details: Partial<Question> & { agentId?: string } = detailsOf(request);
    const question: Question = {
      id: ++this.serial,
      agent: details.agentId ?? MAIN,
      agentName: details.agentName ?? MAIN,
      title: request.toolCall.title ?? "",
      isCommand: request.toolCall.kind === "execute",
      content: request.toolCall.content ?? [],
      options: request.options,
      unsaved: touchedBy(request.toolCall).map(nameOf),
      choice: details.choice,
    };
    if (withdrawn.aborted) return Promise.resolve(CANCELLED);
    return new Promise<acp.RequestPermissionResponse>((reply) => {
      this.open.set(question.id, { question, request, reply });
      withdrawn.addEventListener("abort", () => this.settle(question.id, CANCELLED));
      this.show();
      this.asked.fire(question);
    });
  }

  async answer(question: number, optionId: string, text?: string): Promise<void> {
    const request = this.open.get(question)?.request;
    const chosen = request?.options.find((it) => it.optionId === optionId);
    // The agent then finds the file changed, and makes its edit on the user's text.
    if (request && chosen?.kind.startsWith("allow")) await save(touchedBy(request.toolCall));
    const outcome = { outcome: "selected" as const, optionId };
    this.settle(question, { outcome, _meta: { deputize: { text } } });
  }

  cancelAll(): void {
    for (const question of this.open.keys()) this.settle(question, CANCELLED);
  }

  private settle(question: number, response: acp.RequestPermissionResponse): void {
    this.open.get(question)?.reply(response);
    if (this.open.delete(question)) this.show();
  }

  private show(): void {
    this.changed([...this.open.values()].map((it) => it.question));
  }
}
