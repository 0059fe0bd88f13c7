name: CI
on: [push, pull_request]
permissions:
  contents: read

jobs:
  tests:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with: {python-version: "3.11"}
      - run: .ci/run

  images:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    env:
      COMPOSE_FILE: docker/compose.yaml
    steps:
      - uses: actions/checkout@v4
      - run: docker compose build
      - run: docker compose up --exit-code-from train
      - run: docker compose run --rm --no-deps plant fedids score own/model.fedids conn.log --out scores.csv
