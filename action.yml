name: deputize
description: Review a pull request, or gate it, with subagents. deputize must be on the PATH.

inputs:
  fail-on:
    description: "Review: fail on a finding that is minor, major (the default) or critical, or worse; or never"
  focus:
    description: "Review: what to look at most"
  agent:
    description: The agent that gates the pull request. Without one, the review workflow runs
  prompt:
    description: "Gate: the agent's task"
  pass-if:
    description: "Gate: the verdict that opens it. A gate needs this or a check"
  fail-if:
    description: "Gate: the text that closes it"
  check:
    description: "Gate: a command that must pass"
  arguments:
    description: More flags for deputize, such as --model or --max-budget-usd, quoted as in a shell
  working-directory:
    description: The folder to run in
    default: .
  artifact-name:
    description: The name of the attached run. Each use in one workflow needs its own
    default: deputize-run

outputs:
  exit-code:
    description: The exit code of deputize
    value: ${{ steps.run.outputs.exit-code }}
  folder:
    description: The folder with result.json and run.html
    value: ${{ steps.run.outputs.folder }}

runs:
  using: composite
  steps:
    - id: run
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      run: exec python3 -I "$GITHUB_ACTION_PATH/action/pull_request.py"
      env:
        ACTION_INPUTS: ${{ toJSON(inputs) }}
    - if: always() && steps.run.outputs.folder
      uses: actions/upload-artifact@v4
      with:
        name: ${{ inputs.artifact-name }}
        path: ${{ steps.run.outputs.folder }}
