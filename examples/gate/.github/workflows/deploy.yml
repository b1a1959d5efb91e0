name: Deploy

# Not on pull requests: the gate trusts the commit's settings, and has a key.
on:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 2
          persist-credentials: false
      - uses: dtolnay/rust-toolchain@1.95.0
      - name: Install deputize
        run: cargo install --locked --no-default-features --features cli --git "$SOURCE" deputize
        env:
          SOURCE: ${{ vars.DEPUTIZE_GIT_URL }}
      - name: Allow the strongest confinement
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - name: Ask the checker
        run: python3 gate.py
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          STAGING_HEALTH_URL: ${{ vars.STAGING_HEALTH_URL }}

  deploy:
    needs: gate
    runs-on: ubuntu-24.04
    steps:
      - run: echo "Your deploy of $GITHUB_SHA goes here"
