"""What the tracer may ask of whoever passes the command's output on."""

RELAY_KEYBOARD, HOLD_OUTPUT = range(2)
