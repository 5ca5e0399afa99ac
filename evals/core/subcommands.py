"""The subcommands. The parser of overrides needs them too, to correct a mistyped one."""

#: Each one's module in evals.cli, and its function there.
SUBCOMMANDS = {
    "demo": "example:demo",
    "init": "example:init",
    "list": "listing:main",
    "show": "saved_runs:show",
    "validate": "validate:main",
    "cancel": "cancel:main",
    "catalog": "listing:install_catalog",
    "promptfoo": "promptfoo:main",
    "compare": "compare:main",
    "gate": "gate:main",
    "label": "saved_runs:label",
    "report": "saved_runs:report",
    "table": "paper:table",
    "plot": "paper:plot",
    "export": "saved_runs:export",
}
