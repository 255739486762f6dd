on: {schedule: [{cron: "17 2 * * *"}], workflow_dispatch: {}}
jobs:
  parity:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with: {python-version: "3.12"}
      - uses: OWNER/runparity@main
        with: {extras: iree, arguments: "my_cases.py --runner iree-cpu"}
