// The packaged extension in real VS Code, with the real program. The steps build on each other.

import "./browser/delegation.ts";
import "./browser/control.ts";
import "./browser/workflow.ts";
