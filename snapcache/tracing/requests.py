"""What the tracer may ask of whoever passes the command's output on."""

# The last says that the command has subtasks, so that there is time to get ready for their records.
RELAY_KEYBOARD, HOLD_OUTPUT, GET_READY = range(3)
