"""The subcommands. The parser of overrides needs them too, to correct a mistyped one."""

#: Each one's module in evals.cli, and its function there.
SUBCOMMANDS = {
    "demo": "example:demo",
    "init": "example:init",
    "list": "listing:main",
    "show": "show:main",
    "validate": "validate:main",
    "cancel": "cancel:main",
    "catalog": "listing:install_catalog",
    "compare": "compare:main",
    "label": "labels:main",
    "report": "files:report",
    "table": "files:table",
    "export": "files:export",
}
