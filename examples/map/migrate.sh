#!/bin/sh
# Moves a Python project from typing.List and its like to the built-in generics, a file an agent.
set -eu
old='\b(List|Dict|Set|FrozenSet|Tuple|Type)\['
# Each edited file must still compile, and hold none of the old forms.
check="git diff --name-only --relative -z HEAD -- '*.py' | xargs -0 sh -ec \
'python3 -m py_compile \"\$@\"; ! grep -HnE \"$old\" \"\$@\"' sh"

git -c core.quotePath=false grep -lE "$old" -- '*.py' |
  deputize map --agent general-purpose --items - --out ../migration.jsonl \
    --isolation worktree --check "export PYTHONPYCACHEPREFIX=\$TMPDIR; $check" --merge \
    -p 'Migrate {item} from the aliases in typing (List, Dict, Set, FrozenSet, Tuple, Type) to the
built-in generics (list, dict and so on). Drop imports that become unused. Change no behaviour,
and do not commit.' "$@"
