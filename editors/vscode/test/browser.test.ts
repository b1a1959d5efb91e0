// The packaged extension in real VS Code, with the real program. The steps share one window.

import "./browser/delegation.ts";
import "./browser/control.ts";
import "./browser/agent-files.ts";
import "./browser/workflow.ts";
import "./browser/best-of.ts";
import "./browser/returning.ts";
import "./browser/setup.ts";
