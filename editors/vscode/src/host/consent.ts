// What the program asks the user in the middle of a sign-in or an install.

import * as vscode from "vscode";

/** Opens the page of a sign-in. The question is `withdrawn` once the browser has come back. */
export async function consent(url: string, withdrawn: AbortSignal) {
  // A Uri would decode the query, so the address goes as it is.
  const open = () => void vscode.env.openExternal(url as unknown as vscode.Uri);
  const box = vscode.window.createInputBox();
  box.title = `Sign in at ${new URL(url).host}, in your browser`;
  box.prompt = "If it ends on a page that does not load, paste that page's address here";
  box.ignoreFocusOut = true;
  box.busy = true;
  const again = { iconPath: new vscode.ThemeIcon("link-external"), tooltip: "Open It Again" };
  box.buttons = [again, { iconPath: new vscode.ThemeIcon("copy"), tooltip: "Copy Its Address" }];
  box.onDidTriggerButton((button) => {
    if (button === again) open();
    else void vscode.env.clipboard.writeText(url);
  });
  const address = await new Promise<string | undefined>((resolve) => {
    box.onDidAccept(() => {
      if (box.value.trim()) resolve(box.value);
    });
    box.onDidHide(() => resolve(undefined));
    withdrawn.addEventListener("abort", () => resolve(undefined));
    box.show();
    open();
  });
  box.dispose();
  return { address };
}

export async function confirmInstall(plugins: { id: string; preview: string }[]) {
  const question = `Install ${plugins.map(({ id }) => id).join(" and ")}?`;
  const detail = plugins.map(({ preview }) => preview).join("\n\n");
  const chosen = await vscode.window.showWarningMessage(
    question,
    { modal: true, detail },
    "Install",
  );
  return { confirmed: chosen !== undefined };
}
