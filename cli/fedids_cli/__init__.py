"""The `fedids` command, which parses arguments, calls the other packages, and prints.

A module that defines commands imports only Typer and the standard library at its top. Each command imports the rest
when it runs, so that `--help` is quick and the detector's commands work without torch and Flower.
"""
