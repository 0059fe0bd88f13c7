name: CI
on: [push, pull_request]
permissions:
  contents: read

jobs:
  tests:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with: {fetch-depth: 0}  # The tests of stored files run the released commit.
      - uses: actions/setup-python@v5
        with: {python-version: "3.11"}
      - run: sudo apt-get update && sudo apt-get install --yes mosquitto mosquitto-clients nfdump argus-server argus-client
      - run: .ci/run

  images:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    env:
      COMPOSE_FILE: docker/compose.yaml
    steps:
      - uses: actions/checkout@v4
      - run: docker compose build
      - run: docker compose run --rm replay
      - run: docker compose exec detector fedids alerts state --class scan | grep high
