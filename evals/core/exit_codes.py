"""What a command exits with."""

COMPLETE, INCOMPLETE, BAD_INPUT, GATE_FAILED, INTERRUPTED = 0, 1, 2, 3, 130
